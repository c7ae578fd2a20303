foreach(folder core metrics rpc store web)
  add_subdirectory(${folder})
endforeach()

vla_program(vla-server SOURCES main.cc LINKS vla_metrics vla_rpc vla_web absl::flags_parse)
