vla_library(vla_job
  SOURCES bounds.cc datasets.cc hub_path.cc job_file.cc pretrained.cc resolve.cc results.cc
          scalar.cc schema.cc suites.cc
  LINKS vla_base vla_messages yaml-cpp::yaml-cpp)
