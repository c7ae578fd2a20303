vla_library(vla_models TORCH
  SOURCES embodiments.cc families.cc lerobot_folder.cc model.cc normalizer.cc
          act/export.cc act/family.cc act/policy.cc act/transformer.cc
  LINKS vla_nn vla_schema vla_weights)
