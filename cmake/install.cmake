# What `cmake --install` copies, for tools/install and the conda recipe. Both
# then point the programs at their libraries, so the build's links stay as they are.

foreach(program ${programs})
  install(PROGRAMS $<TARGET_FILE:${program}> DESTINATION bin COMPONENT programs)
endforeach()

# Laid out as in the checkout, so that the links in the docs hold.
install(FILES LICENSE README.md DESTINATION share/vlactl COMPONENT shared)
install(DIRECTORY bridges deploy docs examples proto
  DESTINATION share/vlactl COMPONENT shared
  PATTERN secrets EXCLUDE PATTERN .env EXCLUDE
  PATTERN __pycache__ EXCLUDE PATTERN CMakeLists.txt EXCLUDE
  REGEX "/examples/(tabletop-data|metaworld/data)$" EXCLUDE)

set(shells bash zsh fish)
set(completions bash-completion/completions/vlactl zsh/site-functions/_vlactl
  fish/vendor_completions.d/vlactl.fish)
foreach(shell completion IN ZIP_LISTS shells completions)
  set(file "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/${completion}")
  install(CODE "
    execute_process(COMMAND \"$<TARGET_FILE:vlactl>\" completion ${shell}
      OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE \"${file}\" \"\${script}\")" COMPONENT shared)
endforeach()
