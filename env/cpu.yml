# LibTorch for machines without a GPU. Installed together with common.yml.
dependencies:
  - libtorch=2.10.0=cpu_mkl*
