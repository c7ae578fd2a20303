# What LeRobot needs, on the same LibTorch build as ours. LeRobot itself comes
# from reference.txt. NumPy and PyArrow are here because PyPI's would load the
# system's older libstdc++ before LibTorch loads its own.
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - torchvision=0.25
  - torchcodec=0.10.0=cpu*
  - numpy=2.2
  - pyarrow=24
  - pip
  - pytest
