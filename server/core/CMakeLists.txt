vla_library(vla_core
  SOURCES coordinator.cc job_machine.cc placement.cc
  LINKS vla_base vla_job vla_messages)
