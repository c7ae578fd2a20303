# The demo's job file is compiled in, so that it runs from any folder.
set(demo_job ${PROJECT_SOURCE_DIR}/examples/tabletop.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${demo_job})
file(READ ${demo_job} demo_job)
file(CONFIGURE OUTPUT demo_job.h @ONLY
  CONTENT "inline constexpr char kDemoJob[] = R\"yaml(@demo_job@)yaml\";\n")

foreach(shell bash zsh fish)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/completion/vlactl.${shell})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(READ ${script} ${shell})
endforeach()
file(CONFIGURE OUTPUT completion_scripts.h @ONLY CONTENT [[
inline constexpr char kBashCompletion[] = R"script(@bash@)script";
inline constexpr char kZshCompletion[] = R"script(@zsh@)script";
inline constexpr char kFishCompletion[] = R"script(@fish@)script";
]])

add_subdirectory(schema)

vla_program(vlactl
  SOURCES access.cc checkpoint_choice.cc client.cc cluster.cc control.cc data.cc demo.cc
          evaluate.cc export.cc follow.cc history.cc json.cc local_cluster.cc policy_process.cc
          predict.cc preflight.cc profile.cc progress.cc rank_program.cc schema.cc serve.cc status.cc
          # Together, since CLI11 is slow to compile.
          command_line.cc grammar_cluster.cc grammar_data.cc grammar_jobs.cc grammar_policies.cc
          grammar_upkeep.cc
          main.cc table.cc
          backup.cc doctor.cc doctor_compute.cc doctor_disk.cc probes.cc version.cc
          comparison.cc completion/candidates.cc completion/shells.cc csv.cc grid.cc groups.cc
          allocations.cc selection.cc web_page.cc
  LINKS vla_base vla_database vla_job vla_job_docs vla_lerobot_job vla_net vla_pool_file CLI11::CLI11)
target_include_directories(vlactl SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
