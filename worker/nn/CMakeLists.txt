vla_library(vla_nn TORCH
  SOURCES attention.cc autocast.cc conditioned_norm.cc decoder.cc dino.cc layers.cc module.cc
          positions.cc qwen_pictures.cc qwen_vision.cc recomputation.cc resnet.cc rotary.cc
          self_attention.cc tower.cc
          clip_text.cc gpt2.cc likeness.cc matrix.cc perceiver.cc siglip.cc transformer_layer.cc vit.cc
  LINKS vla_base vla_kernels)
