vla_library(vla_websocket SOURCES websocket_server.cc LINKS vla_base)
vla_library(vla_serve TORCH
  SOURCES action_stream.cc observation_reader.cc openpi_messages.cc policy_server.cc trained_policy.cc
  LINKS vla_data vla_job vla_websocket)
target_compile_definitions(vla_serve PRIVATE MSGPACK_NO_BOOST)
