vla_library(vla_net
  SOURCES channel.cc endpoint.cc home.cc
  LINKS vla_base vla_services)
