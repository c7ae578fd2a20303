#!/usr/bin/env bash
# rattler-build runs this in a copy of the source, and sets the variables.
set -euo pipefail

read -ra options <<<"$CMAKE_ARGS"
[[ $FLAVOUR != cuda ]] || options+=(-DVLA_CUDA=ON)
if [[ -n ${CCACHE_DIR:-} ]]; then
  options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  export CCACHE_COMPILERCHECK=content
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
fi

cmake -S . -B build -G Ninja "${options[@]}" -DCMAKE_PREFIX_PATH="$PREFIX" \
  -DVLA_TESTS=OFF -DVLA_WERROR=OFF
cmake --build build --target programs --parallel "$CPU_COUNT"
cmake --install build --prefix "$PREFIX"
