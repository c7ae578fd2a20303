include(engine.cmake)
foreach(folder agent data draw eval rank serve sim)
  add_subdirectory(${folder})
endforeach()
