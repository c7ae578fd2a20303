include(engine.cmake)
foreach(folder agent data draw eval hub inspect rank serve sim)
  add_subdirectory(${folder})
endforeach()
