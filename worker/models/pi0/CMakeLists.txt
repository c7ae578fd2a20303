vla_library(vla_pi0 TORCH
  SOURCES config.cc export.cc family.cc inputs.cc policy.cc sources.cc
  LINKS vla_two_towers)
