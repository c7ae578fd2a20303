vla_library(vla_net
  SOURCES address.cc channel.cc endpoint.cc home.cc version.cc
  LINKS vla_base vla_services)
target_compile_definitions(vla_net PRIVATE VLA_RELEASE="${PROJECT_VERSION}")
vla_library(vla_daemon_flags SOURCES daemon_flags.cc LINKS vla_net absl::flags_parse)
