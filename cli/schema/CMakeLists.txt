# Generated code lacks the protos' comments, so descriptors that have them are compiled in.
set(descriptors ${CMAKE_CURRENT_BINARY_DIR}/job_descriptors)
add_custom_command(OUTPUT ${descriptors}.bin
  COMMAND protobuf::protoc -I${VLA_ROOT} --include_imports --include_source_info
          --descriptor_set_out=${descriptors}.bin --dependency_out=${descriptors}.d
          ${VLA_ROOT}/proto/job.proto
  DEPFILE ${descriptors}.d)
add_custom_command(OUTPUT ${descriptors}.h
  COMMAND ${CMAKE_COMMAND} -DINPUT=${descriptors}.bin -DOUTPUT=${descriptors}.h
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${descriptors}.bin embed.cmake)

vla_library(vla_job_docs SOURCES json_schema.cc key_docs.cc reference_page.cc LINKS vla_job)
target_sources(vla_job_docs PRIVATE ${descriptors}.h)
target_include_directories(vla_job_docs SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
