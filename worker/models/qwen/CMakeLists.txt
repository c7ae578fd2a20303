vla_library(vla_qwen TORCH
  SOURCES chat.cc config.cc
  LINKS vla_model)
