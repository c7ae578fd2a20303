# `./dev package` builds this with rattler-build. The version and the pins repeat those of
# CMakeLists.txt and env/, and tests/interop/test_install.py fails if they differ.
package:
  name: vlactl
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  string: ${{ flavour }}_h${{ hash }}_0
  skip: not linux64
  script:
    file: build.sh
    env:
      FLAVOUR: ${{ flavour }}
      # With a folder, a second build compiles only what has changed.
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake 4.*
    - ninja 1.*
    - ccache 4.*
    - pkg-config
  host:
    - assimp 6.*
    - cairo 1.18.*
    - cli11 2.*
    - cpp-httplib 0.43.*
    - ffmpeg 8.1.* lgpl*
    - libabseil 20260107.*
    - libarrow 24.*
    - libboost-headers 1.91.*
    - libcurl 8.*
    - libgrpc 1.78.*
    - libjpeg-turbo 3.*
    - libparquet 24.*
    - libprotobuf 6.33.*
    - libsqlite 3.54.*
    - libutf8proc 2.*
    - libzip 1.*
    - lmdb 0.9.*
    - msgpack-cxx 7.*
    - nlohmann_json 3.12.*
    - pcre2 10.*
    - prometheus-cpp 1.3.*
    - xxhash 0.8.*
    - yaml-cpp 0.8.*
    # These come with the above, and the programs link them too.
    - fontconfig
    - openssl
    - re2
    - zlib
    - if: flavour == "cuda"
      then:
        - libtorch 2.10.0.* cuda130_mkl*
        - cuda-version 13.0.*
        - nccl
        - cuda-cudart-dev
        - cuda-crt-dev_linux-64
        - cuda-nvrtc-dev
        - libcublas-dev
        - libcusolver-dev
        - libcusparse-dev
      else:
        - libtorch 2.10.0.* cpu_mkl*
  # The libraries above add themselves.
  run:
    - ca-certificates
    - font-ttf-dejavu-sans-mono
    - if: flavour == "cuda"
      then: libtorch 2.10.0.* cuda130_mkl*
      else: libtorch 2.10.0.* cpu_mkl*

tests:
  - script:
      - vlactl version
      - vlactl simulate --to data --episodes 2
      - vlactl data check data
  - package_contents:
      bin: [vlactl, vla-server, vla-worker, vla-rank, vla-command]
      files:
        - share/vlactl/docs/install.md
        - share/vlactl/examples/tabletop.yaml
        - share/bash-completion/completions/vlactl

about:
  summary: Trains robot policies on one machine or several
  license: Apache-2.0
  license_file: LICENSE
