vla_library(vla_command
  SOURCES command_rank.cc launch.cc line_cutter.cc process_tree.cc statement.cc
          trainer_history.cc trainer_output.cc
  LINKS vla_base vla_job)
vla_program(vla-command SOURCES main.cc LINKS vla_command)
target_compile_definitions(vla-command PRIVATE VLA_RELEASE="${PROJECT_VERSION}")
