vla_library(vla_lm TORCH
  SOURCES assets.cc chat.cc config.cc family.cc generation.cc language_model.cc network.cc
          objectives.cc token_weights.cc
  LINKS vla_model)
