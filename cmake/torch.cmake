# Defines vla_torch from the LibTorch under VLA_TORCH_ROOT or CMAKE_PREFIX_PATH.
#
# LibTorch's own CMake package is not used: with CUDA it insists on nvcc and a
# whole toolkit, and the project has no CUDA sources.

find_path(VLA_TORCH_INCLUDE ATen/ATen.h HINTS ${VLA_TORCH_ROOT}/include REQUIRED)
set(torch_libraries c10 torch_cpu)
if(VLA_CUDA)
  list(APPEND torch_libraries c10_cuda torch_cuda)
endif()

add_library(vla_torch INTERFACE)
target_include_directories(vla_torch SYSTEM INTERFACE
  ${VLA_TORCH_INCLUDE} ${VLA_TORCH_INCLUDE}/torch/csrc/api/include)
foreach(library ${torch_libraries})
  find_library(VLA_${library} ${library} HINTS ${VLA_TORCH_ROOT}/lib REQUIRED)
  # These register their kernels when loaded, whether or not a symbol is used.
  target_link_libraries(vla_torch INTERFACE
    -Wl,--push-state,--no-as-needed ${VLA_${library}} -Wl,--pop-state)
endforeach()

add_library(vla_torch_header OBJECT ${VLA_ROOT}/cmake/torch_header.cc)
target_link_libraries(vla_torch_header PRIVATE vla_foundation vla_torch)
target_precompile_headers(vla_torch_header PRIVATE
  <ATen/ATen.h> <absl/status/statusor.h> <absl/strings/str_cat.h> <filesystem>
  <google/protobuf/message.h>)

if(VLA_CUDA)
  # The folders differ between conda, pip and a system's toolkit.
  add_library(vla_cuda_headers INTERFACE)
  foreach(header cuda_runtime.h crt/host_config.h nv/target cublas_v2.h cusparse.h
                 cusolverDn.h nccl.h)
    string(MAKE_C_IDENTIFIER VLA_INCLUDE_${header} folder)
    find_path(${folder} ${header} HINTS ${VLA_CUDA_HINTS} PATHS /usr/local/cuda/include
      PATH_SUFFIXES ../targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include REQUIRED)
    target_include_directories(vla_cuda_headers SYSTEM INTERFACE ${${folder}})
  endforeach()
endif()
