include(engine.cmake)
foreach(folder agent data draw eval hub inspect preflight rank serve sim)
  add_subdirectory(${folder})
endforeach()
