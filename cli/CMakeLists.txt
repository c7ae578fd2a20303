# The demo's job file is compiled in, so that it runs from any folder.
set(demo_job ${PROJECT_SOURCE_DIR}/examples/tabletop.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${demo_job})
file(READ ${demo_job} demo_job)
file(CONFIGURE OUTPUT demo_job.h @ONLY
  CONTENT "inline constexpr char kDemoJob[] = R\"yaml(@demo_job@)yaml\";\n")

vla_program(vlactl
  SOURCES access.cc checkpoint_choice.cc client.cc cluster.cc control.cc data.cc demo.cc
          evaluate.cc export.cc follow.cc history.cc json.cc local_cluster.cc policy_process.cc
          predict.cc preflight.cc profile.cc progress.cc rank_program.cc serve.cc status.cc
          # Together, since CLI11 is slow to compile.
          command_line.cc grammar_cluster.cc grammar_data.cc grammar_jobs.cc grammar_policies.cc
          main.cc table.cc
  LINKS vla_base vla_job vla_lerobot_job vla_net CLI11::CLI11)
target_include_directories(vlactl SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
