include(engine.cmake)
foreach(folder agent command data draw eval hub inspect preflight probe rank rooms serve sim tensorboard)
  add_subdirectory(${folder})
endforeach()
