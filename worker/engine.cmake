# The engine knows nothing of gRPC, Arrow or FFmpeg, so tests/gpu can build it
# against any installed PyTorch.
foreach(folder collective kernels models nn text train weights)
  add_subdirectory(${CMAKE_CURRENT_LIST_DIR}/${folder} ${CMAKE_BINARY_DIR}/worker/${folder})
endforeach()
