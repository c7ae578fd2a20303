# What the families share.
vla_library(vla_model TORCH
  SOURCES adapters.cc embodiments.cc flow_matching.cc hf_config.cc lerobot_folder.cc
          model.cc normalizer.cc sentence_encoder.cc sources.cc
  LINKS vla_nn vla_schema vla_text vla_weights)
add_subdirectory(qwen)
add_subdirectory(two_towers)

set(families act foreact gr1 lingbot lm pi0 wall_x)
foreach(family ${families})
  add_subdirectory(${family})
endforeach()
list(TRANSFORM families PREPEND vla_)
vla_library(vla_models TORCH SOURCES families.cc LINKS ${families})
