vla_library(vla_base
  SOURCES content_cache.cc file_lock.cc files.cc json.cc message_socket.cc process.cc
          proto_json.cc random.cc text.cc
  LINKS vla_foundation)
