# These two need no LibTorch.
vla_library(vla_pickle SOURCES pickle.cc LINKS vla_base)
vla_library(vla_weights_names SOURCES weights_names.cc LINKS vla_base)

vla_library(vla_weights TORCH
  SOURCES filling.cc load_rules.cc matching.cc mismatch.cc safetensors.cc stored_tensor.cc
          torch_file.cc torch_tensors.cc tensor_slice.cc torch_writer.cc weights_writer.cc weights_file.cc
  LINKS vla_nn vla_pickle vla_schema vla_weights_names)
