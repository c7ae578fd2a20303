# LibTorch for NVIDIA GPUs, and the headers that its own include. Installed
# together with common.yml. The project has no CUDA sources, so needs no nvcc.
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - cuda-version=13.0
  - nccl
  - cuda-cudart-dev
  - cuda-crt-dev_linux-64
  - cuda-nvrtc-dev
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
