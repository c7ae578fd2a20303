include(engine.cmake)
foreach(folder agent data draw eval hub rank serve sim)
  add_subdirectory(${folder})
endforeach()
