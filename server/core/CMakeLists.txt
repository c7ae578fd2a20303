vla_library(vla_core
  SOURCES checkpoint_shelf.cc coordinator.cc evaluation_queue.cc job_machine.cc placement.cc
          ranking.cc
  LINKS vla_base vla_job vla_messages)
