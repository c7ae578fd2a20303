vla_library(vla_net
  SOURCES address.cc channel.cc endpoint.cc home.cc version.cc
  LINKS vla_base vla_services absl::flags_config)
target_compile_definitions(vla_net PRIVATE VLA_RELEASE="${PROJECT_VERSION}")
