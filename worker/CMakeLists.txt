include(engine.cmake)
foreach(folder agent data rank)
  add_subdirectory(${folder})
endforeach()
