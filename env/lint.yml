# What `./dev lint` runs. clang-tidy needs the built-in headers of clang itself.
dependencies:
  - clang-22=22.1
  - clang-tools=22.1
  - mypy=2.3
  - python=3.11
  - ruff=0.16
  - shellcheck=0.11
