vla_library(vla_foreact TORCH SOURCES pending.cc LINKS vla_model)
