foreach(folder core metrics rpc slurm store web)
  add_subdirectory(${folder})
endforeach()

vla_program(vla-server SOURCES main.cc managed.cc LINKS vla_daemon_flags vla_metrics vla_rpc vla_slurm vla_web)
