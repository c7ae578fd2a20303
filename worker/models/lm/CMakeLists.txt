vla_library(vla_lm TORCH SOURCES pending.cc LINKS vla_model)
