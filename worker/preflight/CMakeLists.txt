# Each family's starter.yaml is compiled in, so that `init` runs from any folder.
# A folder's second family has starter.FAMILY.yaml.
file(GLOB starter_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/worker/models/*/starter*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${starter_files})
foreach(file ${starter_files})
  string(REGEX REPLACE ".*/([^/]+)/starter\\.yaml$" "\\1" family ${file})
  string(REGEX REPLACE ".*/starter\\.(.+)\\.yaml$" "\\1" family ${family})
  file(READ ${file} text)
  string(APPEND starters "{\"${family}\", R\"yaml(${text})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT starters.inc @ONLY CONTENT "@starters@")

vla_library(vla_preflight TORCH
  SOURCES data_section.cc estimate.cc preview.cc starter.cc
  LINKS vla_data vla_draw vla_rooms vla_train)
target_include_directories(vla_preflight SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
