vla_library(vla_pi0 TORCH SOURCES pending.cc LINKS vla_model)
