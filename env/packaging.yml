# What `./dev install` and `./dev package` need beside the build's own tools.
dependencies:
  - patchelf
  - rattler-build=0.63
