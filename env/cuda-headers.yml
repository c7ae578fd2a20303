# Headers that CUDA's own include but PyTorch's wheels lack, for the GPU bundle.
dependencies:
  - cuda-version=13.0
  - cuda-cccl_linux-64
  - cuda-crt-dev_linux-64
