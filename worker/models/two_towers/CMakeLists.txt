vla_library(vla_two_towers TORCH SOURCES batch.cc policy.cc LINKS vla_model)
