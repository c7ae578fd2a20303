# Each family's table is compiled in, so that `init` runs from any folder.
file(GLOB table_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/worker/models/*/lerobot.jsonc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table_files})
foreach(file ${table_files})
  file(READ ${file} text)
  string(APPEND tables "R\"json(${text})json\",\n")
endforeach()
file(CONFIGURE OUTPUT lerobot_tables.inc @ONLY CONTENT "@tables@")

vla_library(vla_lerobot_job SOURCES job_draft.cc lerobot_job.cc LINKS vla_job)
target_include_directories(vla_lerobot_job SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
