vla_library(vla_weights TORCH SOURCES safetensors.cc LINKS vla_base)
