vla_library(vla_job
  SOURCES bounds.cc command.cc datasets.cc differences.cc hub_path.cc janitor.cc job_file.cc pretrained.cc resolve.cc results.cc
          scalar.cc schema.cc suites.cc
  LINKS vla_base vla_messages re2::re2 yaml-cpp::yaml-cpp)
