#ifndef VLA_WORKER_MODELS_SIGLIP_CONFIG_H_
#define VLA_WORKER_MODELS_SIGLIP_CONFIG_H_

#include "proto/models/siglip.pb.h"
#include "worker/models/hf_config.h"
#include "worker/nn/siglip.h"

namespace vla {

// Sets what a tower's section of a config.json has.
inline absl::Status ReadSiglipSizes(const hf::Json& section,
                                    v1::SiglipSizes& sizes) {
  VLA_RETURN_IF_ERROR(
      hf::ExpectIfGiven(section, "hidden_act", "gelu_pytorch_tanh"));
  return hf::ReadFields(section, sizes);
}

// REQUIRES: all are set.
inline absl::StatusOr<nn::SiglipShape> SiglipShapeOf(
    const v1::SiglipSizes& sizes) {
  VLA_RETURN_IF_ERROR(hf::CheckMultiple("hidden_size", sizes.hidden_size(),
                                        "num_attention_heads",
                                        sizes.num_attention_heads()));
  return nn::SiglipShape{sizes.num_hidden_layers(), sizes.hidden_size(),
                         sizes.num_attention_heads(), sizes.intermediate_size(),
                         sizes.layer_norm_eps()};
}

}  // namespace vla

#endif  // VLA_WORKER_MODELS_SIGLIP_CONFIG_H_
