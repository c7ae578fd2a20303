set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

function(vla_proto_library name)
  cmake_parse_arguments(ARG "GRPC" "" "PROTOS;LINKS" ${ARGN})
  add_library(${name} STATIC)
  target_include_directories(${name} SYSTEM PUBLIC ${generated})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  if(ARG_GRPC)
    set(ending grpc.pb)
    set(output --grpc_out=${generated}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(ending pb)
    set(output --cpp_out=${generated})
  endif()
  foreach(proto ${ARG_PROTOS})
    set(stem ${generated}/proto/${proto}.${ending})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I${VLA_ROOT} ${output} ${VLA_ROOT}/proto/${proto}.proto
      DEPENDS ${proto}.proto)
    target_sources(${name} PRIVATE ${stem}.cc)
  endforeach()
endfunction()

# All that the engine sees.
vla_proto_library(vla_schema
  PROTOS checkpoint command data evaluation job models/act models/foreact models/gemma
         models/gr1 models/lingbot models/lm models/pi0 models/qwen models/siglip models/wall_x
         pretrained progress rules sampling
  LINKS vla_foundation)
vla_proto_library(vla_messages PROTOS coordinator serving state worker LINKS vla_schema)
vla_proto_library(vla_tensorboard_events PROTOS tensorboard LINKS vla_foundation)
vla_proto_library(vla_slurm_schema PROTOS slurm LINKS vla_schema)
vla_proto_library(vla_step_summary PROTOS summary LINKS vla_foundation)
vla_proto_library(vla_services GRPC
  PROTOS coordinator worker
  LINKS vla_messages gRPC::grpc++)
