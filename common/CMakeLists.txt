add_subdirectory(base)
add_subdirectory(job)
add_subdirectory(lerobot)
add_subdirectory(net)
