vla_library(vla_core
  SOURCES checkpoint_shelf.cc coordinator.cc evaluation_queue.cc job_commands.cc job_machine.cc job_profiles.cc
          job_progress.cc node_pool.cc occupancy.cc origins.cc placement.cc pool_need.cc
          ranking.cc revision.cc scheduler.cc worker_pool.cc
  LINKS vla_base vla_job vla_messages)
