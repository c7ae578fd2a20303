include(GoogleTest)

add_subdirectory(engine)
add_subdirectory(rooms)
add_subdirectory(text)
vla_library(vla_recording
  SOURCES support/pictures.cc support/recording.cc
  LINKS vla_dataset vla_testing)

vla_library(vla_mock_hub SOURCES support/mock_hub.cc LINKS vla_testing httplib::httplib OpenSSL::Crypto)

vla_program(unit_tests
  SOURCES common/base_test.cc common/job_file_test.cc common/lerobot_job_test.cc
          common/suites_test.cc
          worker/agent_test.cc worker/command_test.cc worker/hub_test.cc worker/tabletop_test.cc
          worker/tensorboard_test.cc worker/websocket_test.cc
          server/commands_test.cc server/evaluation_test.cc server/harness.cc
          server/lifecycle_test.cc server/origins_test.cc server/profile_test.cc server/scheduling_test.cc
          server/node_pool_test.cc server/planner_test.cc server/slurm_test.cc
          server/simulation_test.cc server/series_test.cc server/store_test.cc common/content_cache_test.cc
  LINKS vla_agent vla_command vla_hub vla_lerobot_job vla_metrics vla_mock_hub vla_net vla_sim vla_slurm vla_store vla_testing
        vla_websocket httplib::httplib)

vla_program(reader_tests
  SOURCES data/check_test.cc data/dataset_test.cc data/metadata_test.cc data/real_data_test.cc
          data/python_values_test.cc data/video_test.cc
  LINKS vla_inspect vla_recording)

vla_program(data_tests TORCH
  SOURCES data/conversation_test.cc data/job_data_test.cc data/mixture_test.cc
          data/room_set_test.cc data/subtasks_test.cc data/frame_cache_test.cc
  LINKS vla_data vla_draw vla_recording)

vla_program(e2e_tests
  SOURCES support/cluster.cc e2e/access_test.cc e2e/cli_test.cc e2e/cluster_test.cc
          e2e/command_test.cc
          e2e/evaluation_test.cc e2e/faults_test.cc e2e/mixing_test.cc e2e/predict_test.cc
          e2e/preflight_test.cc e2e/pretrained_test.cc e2e/recovery_test.cc
          e2e/scheduling_test.cc e2e/training_test.cc e2e/cache_test.cc e2e/profile_test.cc
          e2e/managed_test.cc
  LINKS vla_mock_hub vla_net vla_recording httplib::httplib)
add_dependencies(e2e_tests programs)

vla_program(vla-probe TORCH SOURCES interop/probe.cc LINKS vla_data)
vla_program(vla-backbone-probe TORCH SOURCES interop/backbone_probe.cc LINKS vla_models)
vla_program(vla-job-probe SOURCES interop/job_probe.cc LINKS vla_job)
vla_program(vla-lm-probe TORCH SOURCES interop/lm_probe.cc LINKS vla_train)

vla_program(vla-load SOURCES bench/load.cc LINKS vla_net absl::flags_parse)
vla_program(vla-measure TORCH SOURCES bench/measure.cc
  LINKS vla_data vla_hub vla_job vla_train absl::flags_parse)

# Optimising tests only slows the build. Those with LibTorch must match its header.
foreach(target e2e_tests reader_tests unit_tests vla_mock_hub vla_recording)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

foreach(program unit_tests engine_tests reader_tests data_tests e2e_tests)
  gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
endforeach()

add_test(NAME KernelsTest.WithAvx2 COMMAND engine_tests --gtest_filter=*KernelsTest*)
set_tests_properties(KernelsTest.WithAvx2 PROPERTIES ENVIRONMENT ATEN_CPU_CAPABILITY=avx2)
