# The engine and its tests alone, from deps/ and an installed PyTorch. See ./run.
cmake_minimum_required(VERSION 3.22)
project(vlactl_gpu LANGUAGES CXX)

# The compiler is whichever the machine has, and so are its warnings.
set(VLA_WERROR OFF CACHE BOOL "")
include(../../cmake/targets.cmake)
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(deps ${CMAKE_CURRENT_SOURCE_DIR}/deps)

# One C++ library must serve both the compiler and deps/: the newer of the two.
function(newest_symbol_version library result)
  file(STRINGS ${library} versions REGEX "^GLIBCXX_3\\.4\\.[0-9]+$")
  list(SORT versions COMPARE NATURAL)
  list(POP_BACK versions newest)
  string(REPLACE GLIBCXX_ "" newest ${newest})
  set(${result} ${newest} PARENT_SCOPE)
endfunction()
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
  OUTPUT_VARIABLE own_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
newest_symbol_version(${own_runtime} own_version)
newest_symbol_version(${deps}/runtime/libstdc++.so.6 bundled_version)
file(GLOB libraries ${deps}/lib/*)
if(bundled_version VERSION_GREATER own_version)
  list(APPEND libraries ${deps}/runtime/libstdc++.so.6)
endif()

find_package(Threads REQUIRED)
add_library(vla_foundation INTERFACE)
target_link_libraries(vla_foundation INTERFACE ${libraries} Threads::Threads)
target_compile_definitions(vla_foundation INTERFACE PROTOBUF_USE_DLLS)
add_library(GTest::gmock_main ALIAS vla_foundation)
add_library(vla_unicode ALIAS vla_foundation)
# First, because PyTorch ships the headers of an older Protobuf.
include_directories(SYSTEM ${deps}/include ${deps}/generated)
# As RPATH, the folders count for the libraries' own dependencies too.
add_link_options(-Wl,--disable-new-dtags)

# pip keeps most of CUDA's headers in packages beside PyTorch.
file(GLOB VLA_CUDA_HINTS ${VLA_TORCH_ROOT}/../nvidia/*/include)
list(APPEND VLA_CUDA_HINTS $ENV{CUDA_HOME}/include ${deps}/cuda)
# conda keeps LibTorch in the environment's own include/ and lib/.
get_filename_component(environment ${VLA_TORCH_ROOT}/../../../.. ABSOLUTE)
if(NOT EXISTS ${VLA_TORCH_ROOT}/include/ATen/ATen.h)
  set(VLA_TORCH_ROOT ${environment})
endif()
include(../../cmake/torch.cmake)

file(GLOB_RECURSE generated ${deps}/generated/*.cc)
vla_library(vla_schema SOURCES ${generated} LINKS vla_foundation)
set_target_properties(vla_schema PROPERTIES UNITY_BUILD OFF)
add_subdirectory(${VLA_ROOT}/common/base base)
include(${VLA_ROOT}/worker/engine.cmake)
add_subdirectory(${VLA_ROOT}/tests/engine engine)
