vla_library(vla_models TORCH
  SOURCES adapters.cc embodiments.cc families.cc flow_matching.cc hf_config.cc lerobot_folder.cc
          model.cc normalizer.cc sentence_encoder.cc sources.cc
          act/export.cc act/family.cc act/loading.cc act/policy.cc act/transformer.cc
          lingbot/batcher.cc lingbot/config.cc lingbot/depth_head.cc lingbot/export.cc
          lingbot/family.cc lingbot/policy.cc lingbot/sources.cc lingbot/statistics.cc
          qwen/chat.cc qwen/config.cc
          wall_x/action_head.cc wall_x/assets.cc wall_x/batcher.cc wall_x/config.cc
          wall_x/export.cc wall_x/family.cc wall_x/inference.cc wall_x/policy.cc
          wall_x/sources.cc wall_x/statistics.cc wall_x/vocabulary.cc
          gr1/batcher.cc gr1/config.cc gr1/export.cc gr1/family.cc gr1/frame_head.cc
          gr1/gripper.cc gr1/observer.cc gr1/policy.cc gr1/sources.cc
  LINKS vla_nn vla_schema vla_text vla_weights)
