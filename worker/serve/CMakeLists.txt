vla_library(vla_websocket SOURCES websocket_server.cc LINKS vla_base)
vla_library(vla_serve TORCH
  SOURCES action_stream.cc model_kind.cc observation_reader.cc openpi_messages.cc
          picture_prediction.cc policy_server.cc presets.cc text_prediction.cc trained_policy.cc
  LINKS vla_data vla_draw vla_job vla_rooms vla_websocket)
target_compile_definitions(vla_serve PRIVATE MSGPACK_NO_BOOST)
