cmake_minimum_required(VERSION 3.25)
project(vlactl VERSION 0.1.0 LANGUAGES CXX)

option(VLA_CUDA "Train on NVIDIA GPUs, with NCCL" OFF)
option(VLA_TESTS "Build the tests" ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(cmake/targets.cmake)

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(Arrow CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(assimp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(httplib CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)  # It comes with gRPC.
find_package(yaml-cpp CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
# Boost.Beast and msgpack-cxx are only headers, in the folder of the others.
find_library(cairo_LIBRARY cairo REQUIRED)
find_library(fontconfig_LIBRARY fontconfig REQUIRED)
find_library(lmdb_LIBRARY lmdb REQUIRED)
find_library(zip_LIBRARY zip REQUIRED)
# Assimp exports a zip_open() of its own. This makes it be linked after libzip.
add_library(zip UNKNOWN IMPORTED)
set_target_properties(zip PROPERTIES
  IMPORTED_LOCATION ${zip_LIBRARY} INTERFACE_LINK_LIBRARIES assimp::assimp)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET libturbojpeg)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(ffmpeg REQUIRED IMPORTED_TARGET libavcodec libavformat libavutil libswscale)
pkg_check_modules(unicode REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)
add_library(vla_unicode INTERFACE)
target_link_libraries(vla_unicode INTERFACE PkgConfig::unicode)

# The libraries that any file may use. tests/gpu defines this from its bundle.
add_library(vla_foundation INTERFACE)
target_link_libraries(vla_foundation INTERFACE
  absl::absl_check absl::absl_log absl::cleanup absl::crc32c absl::flat_hash_map
  absl::log_initialize absl::statusor absl::str_format absl::strings
  absl::synchronization absl::time nlohmann_json::nlohmann_json
  protobuf::libprotobuf utf8_range::utf8_validity)
add_link_options(-Wl,--as-needed)
include(cmake/torch.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(server)
add_subdirectory(worker)
add_subdirectory(cli)
set(programs vlactl vla-server vla-worker vla-rank vla-command)
add_custom_target(programs DEPENDS ${programs})
include(cmake/install.cmake)

if(VLA_TESTS)
  find_package(GTest CONFIG REQUIRED)
  enable_testing()
  add_subdirectory(tests)
endif()
