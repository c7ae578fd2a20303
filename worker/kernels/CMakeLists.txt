# A file of its own has OpenMP, which the precompiled header lacks.
vla_library(vla_kernel_threads SOURCES threads.cc LINKS vla_foundation vla_torch)
target_compile_options(vla_kernel_threads PRIVATE -O3 -fopenmp)
target_link_options(vla_kernel_threads INTERFACE -fopenmp)

vla_library(vla_kernels TORCH
  SOURCES attention.cc convolution.cc dispatch.cc linear.cc rowwise.cc)

function(vla_routines name lanes)
  vla_library(vla_${name}
    SOURCES simd/attention.cc simd/patches.cc simd/products.cc simd/routines.cc simd/rows.cc
            simd/winograd.cc simd/winograd_gradient.cc
    LINKS vla_kernel_threads)
  target_compile_definitions(vla_${name} PRIVATE VLA_ISA=${name} VLA_LANES=${lanes})
  target_compile_options(vla_${name} PRIVATE -O3 -ffp-contract=fast -mfma ${ARGN})
  target_link_libraries(vla_kernels PUBLIC vla_${name})
endfunction()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  vla_routines(avx2 8 -mavx2)
  vla_routines(avx512 16 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
target_link_libraries(vla_kernels PUBLIC vla_foundation)
