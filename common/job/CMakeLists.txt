vla_library(vla_job
  SOURCES job_file.cc resolve.cc scalar.cc schema.cc
  LINKS vla_base vla_messages yaml-cpp::yaml-cpp)
