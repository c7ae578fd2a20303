vla_library(vla_wall_x TORCH
  SOURCES action_head.cc assets.cc batcher.cc config.cc export.cc family.cc inference.cc
          policy.cc sources.cc statistics.cc vocabulary.cc
  LINKS vla_qwen)
