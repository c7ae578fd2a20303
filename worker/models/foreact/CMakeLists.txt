vla_library(vla_foreact TORCH
  SOURCES autoencoder.cc batcher.cc generator.cc layers.cc solver.cc transformer.cc view_model.cc
          config.cc prompt.cc family.cc export.cc part_configs.cc sources.cc
  LINKS vla_model)
