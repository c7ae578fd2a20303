vla_library(vla_agent
  SOURCES agent.cc coordinator_link.cc gpu_monitor.cc host_cache.cc
          log_splitter.cc probes.cc rank_process.cc slots.cc stall_watch.cc
  LINKS vla_base vla_job vla_net httplib::httplib vla_tensorboard)
vla_program(vla-worker SOURCES main.cc LINKS vla_agent vla_daemon_flags)
target_compile_definitions(vla-worker PRIVATE VLA_CUDA=$<IF:$<BOOL:${VLA_CUDA}>,true,false>)
