vla_program(text_tests
  SOURCES fast_tokenizer_test.cc fuzz_test.cc reference.cc tokenizer_test.cc
  LINKS vla_testing vla_text)
vla_program(vla-text-probe SOURCES probe.cc LINKS vla_text)

foreach(target text_tests vla-text-probe)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
gtest_discover_tests(text_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 600)
