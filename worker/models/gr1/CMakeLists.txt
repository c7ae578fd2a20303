vla_library(vla_gr1 TORCH
  SOURCES batcher.cc config.cc export.cc family.cc frame_head.cc gripper.cc observer.cc
          policy.cc sources.cc
  LINKS vla_model)
