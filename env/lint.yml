# What `./dev lint` runs.
dependencies:
  - clang-tools=22.1
  - mypy=2.3
  - python=3.11
  - ruff=0.16
  - shellcheck=0.11
