vla_program(rooms_tests
  SOURCES collection_test.cc examples_test.cc geometry_test.cc judge_test.cc scene_test.cc
  LINKS vla_rooms vla_testing)
vla_program(vla-rooms-probe SOURCES probe.cc LINKS vla_rooms)

foreach(target rooms_tests vla-rooms-probe)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
gtest_discover_tests(rooms_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 600)
