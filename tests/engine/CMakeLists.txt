# Also built by tests/gpu, so it may link nothing but the engine.
vla_library(vla_testing SOURCES ../support/testing.cc LINKS vla_base GTest::gmock_main)
target_compile_definitions(vla_testing PRIVATE VLA_SOURCE_DIR="${VLA_ROOT}")

vla_library(vla_engine_testing TORCH SOURCES ../support/engine.cc ../support/operations.cc
  LINKS vla_testing vla_train)

vla_program(engine_tests TORCH
  SOURCES act_reference_test.cc augmentation_test.cc
          checkpoint_test.cc collective_test.cc
          embodiments_test.cc family_test.cc pacing_test.cc parameter_store_test.cc plan_test.cc
          power_cut_test.cc safetensors_test.cc sharding_test.cc trainer_test.cc
          pretrained_test.cc weights_file_test.cc
          lingbot_reference_test.cc lingbot_test.cc
          wall_x_files_test.cc wall_x_reference_test.cc wall_x_test.cc
          gr1_reference_test.cc gr1_test.cc
          foreact_reference_test.cc foreact_test.cc
          lm_reference_test.cc lm_test.cc lora_test.cc pi0_reference_test.cc
          device_test.cc encodings_test.cc
          kernels_test.cc profiler_test.cc replay_test.cc
  LINKS vla_engine_testing)

vla_program(vla-step-timer TORCH SOURCES ../gpu/step_timer.cc LINKS vla_engine_testing)
