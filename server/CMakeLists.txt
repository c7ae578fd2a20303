foreach(folder core metrics rpc slurm store web)
  add_subdirectory(${folder})
endforeach()

vla_program(vla-server SOURCES main.cc managed.cc LINKS vla_metrics vla_rpc vla_slurm vla_web absl::flags_parse)
