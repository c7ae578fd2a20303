vla_library(vla_nn TORCH
  SOURCES attention.cc autocast.cc layers.cc module.cc positions.cc resnet.cc
  LINKS vla_base)
