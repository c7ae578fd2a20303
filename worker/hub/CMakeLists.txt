find_package(CURL REQUIRED)
vla_library(vla_hub
  SOURCES connection.cc file_choice.cc hub.cc listing.cc pins.cc repository_cache.cc settings.cc
  LINKS vla_job vla_weights_names CURL::libcurl OpenSSL::Crypto)
