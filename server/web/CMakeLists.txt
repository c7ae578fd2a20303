# The page is compiled in, in a file of its own.
file(GLOB page_files CONFIGURE_DEPENDS page/*.css page/*.html page/*.js page/*.svg)
set(page_source ${CMAKE_CURRENT_BINARY_DIR}/page_files.cc)
add_custom_command(OUTPUT ${page_source}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=${page_source}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${page_files} embed.cmake VERBATIM)
vla_library(vla_page_files SOURCES ${page_source})

# Apart, since cpp-httplib is slow to compile.
vla_library(vla_http SOURCES http_server.cc LINKS vla_net httplib::httplib)
target_compile_definitions(vla_http PRIVATE CPPHTTPLIB_LISTEN_BACKLOG=128)

vla_library(vla_web
  SOURCES job_yaml.cc media.cc page_address.cc page_data.cc page_json.cc site.cc
  LINKS vla_http vla_job vla_page_files vla_rpc vla_store)
