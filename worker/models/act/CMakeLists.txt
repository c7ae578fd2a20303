vla_library(vla_act TORCH
  SOURCES export.cc family.cc loading.cc policy.cc transformer.cc
  LINKS vla_model)
