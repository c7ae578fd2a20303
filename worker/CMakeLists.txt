include(engine.cmake)
foreach(folder agent data draw eval hub inspect preflight rank rooms serve sim)
  add_subdirectory(${folder})
endforeach()
