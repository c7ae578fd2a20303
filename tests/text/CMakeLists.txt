vla_program(text_tests
  SOURCES fast_tokenizer_test.cc fuzz_test.cc reference.cc tokenizer_test.cc
  LINKS vla_testing vla_text)
vla_program(vla-text-probe SOURCES probe.cc LINKS vla_text)

# The probe stays optimised: it is handed files of up to 34 MB.
target_compile_options(text_tests PRIVATE -O0)
gtest_discover_tests(text_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 600)
