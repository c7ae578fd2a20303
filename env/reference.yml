# What LeRobot needs, on the same LibTorch build as ours. LeRobot itself comes
# from reference.txt.
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - torchvision=0.25
  - torchcodec=0.10.0=cpu*
  - accelerate=1
  - pip
  - pytest
