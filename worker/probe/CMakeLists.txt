# The samples are compiled in, so that no installation can lack them.
set(header "#include <string_view>\nnamespace vla::samples {\n")
foreach(sample av1.mp4 h264.mp4 hevc.mp4 mpeg4.mp4 red.jpg red.png)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS samples/${sample})
  file(READ samples/${sample} bytes HEX)
  file(SIZE ${CMAKE_CURRENT_SOURCE_DIR}/samples/${sample} size)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes ${bytes})
  string(MAKE_C_IDENTIFIER ${sample} name)
  string(APPEND header "inline constexpr std::string_view ${name}(\"${bytes}\", ${size});\n")
endforeach()
file(CONFIGURE OUTPUT codec_samples.h @ONLY CONTENT "@header@}\n")

vla_library(vla_probe TORCH SOURCES decoders.cc devices.cc LINKS vla_dataset vla_train)
target_include_directories(vla_probe SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
