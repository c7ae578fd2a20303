# How every target of the project is declared. Shared with tests/gpu.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
option(VLA_WERROR "Treat warnings as errors" ON)

get_filename_component(VLA_ROOT ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

# LINKS lists what the target's files may include. TORCH adds LibTorch, and the
# one precompiled header that makes it bearable.
function(vla_configure_target name)
  cmake_parse_arguments(ARG "TORCH" "" "SOURCES;LINKS" ${ARGN})
  target_sources(${name} PRIVATE ${ARG_SOURCES})
  # Most of a file's time goes into its headers, so several are compiled as one.
  # Within a target, the names in unnamed namespaces must therefore differ.
  if(ARG_SOURCES MATCHES ";")
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  endif()
  target_include_directories(${name} PUBLIC ${VLA_ROOT})
  target_compile_options(${name} PRIVATE -Wall -Wextra $<$<BOOL:${VLA_WERROR}>:-Werror>)
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  if(ARG_TORCH)
    target_link_libraries(${name} PUBLIC vla_torch)
    target_precompile_headers(${name} REUSE_FROM vla_torch_header)
  endif()
endfunction()

function(vla_library name)
  add_library(${name} STATIC)
  vla_configure_target(${name} ${ARGN})
endfunction()

function(vla_program name)
  add_executable(${name})
  vla_configure_target(${name} ${ARGN})
endfunction()
