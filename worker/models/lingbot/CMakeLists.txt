vla_library(vla_lingbot TORCH
  SOURCES batcher.cc config.cc depth_head.cc export.cc family.cc policy.cc sources.cc
          statistics.cc
  LINKS vla_qwen vla_two_towers)
