#include "worker/models/sentence_encoder.h"

#include <ATen/core/grad_mode.h>

#include <vector>

#include "worker/models/siglip_config.h"
#include "worker/models/sources.h"
#include "worker/nn/autocast.h"
#include "worker/weights/weights_file.h"

namespace vla {
namespace {

absl::StatusOr<std::unique_ptr<nn::SiglipText>> OutlineSiglipText(
    const hf::Json& config) {
  const hf::Json& section =
      config.contains("text_config") ? config["text_config"] : config;
  // transformers leaves out the keys that have these values.
  v1::SiglipSizes sizes;
  v1::SiglipTextSizes text;
  const hf::Json defaults = {
      {"hidden_size", 768},           {"intermediate_size", 3072},
      {"num_hidden_layers", 12},      {"num_attention_heads", 12},
      {"layer_norm_eps", 1e-6},       {"vocab_size", 32000},
      {"max_position_embeddings", 64}};
  for (const hf::Json* keys : {&defaults, &section}) {
    VLA_RETURN_IF_ERROR(ReadSiglipSizes(*keys, sizes));
    VLA_RETURN_IF_ERROR(hf::ReadFields(*keys, text));
  }
  VLA_ASSIGN_OR_RETURN(const nn::SiglipShape shape, SiglipShapeOf(sizes));
  return std::make_unique<nn::SiglipText>(
      shape, text.vocab_size(), text.max_position_embeddings(),
      text.has_projection_size() ? text.projection_size() : shape.width);
}

}  // namespace

absl::StatusOr<std::unique_ptr<nn::SiglipText>> LoadSiglipText(
    const fs::path& folder, at::Device device) {
  const fs::path path = folder / kConfigFile;
  VLA_ASSIGN_OR_RETURN(const hf::Json config, hf::ReadConfigFile(path));
  VLA_ASSIGN_OR_RETURN(auto tower,
                       WithContext(OutlineSiglipText(config), path.string()));
  VLA_ASSIGN_OR_RETURN(const StoredTensors weights, OpenWeights(folder));
  for (const nn::Weight& weight : tower->Weights()) {
    const auto stored = weights.find("text_model." + weight.name);
    if (stored == weights.end() ||
        weight.tensor.sizes() != stored->second.shape()) {
      return absl::FailedPreconditionError(
          absl::StrCat(folder.string(), " lacks text_model.", weight.name,
                       " of ", FormatShape(weight.tensor.sizes()),
                       "; give the folder of a SigLIP model"));
    }
    weight.tensor.set_requires_grad(false);
    weight.tensor.set_data(at::empty_like(weight.tensor, device));
    VLA_RETURN_IF_ERROR(stored->second.ReadInto(weight.tensor));
  }
  tower->SetTraining(false);
  return tower;
}

absl::StatusOr<SentenceEncoder> SentenceEncoder::Load(const fs::path& folder,
                                                      at::Device device) {
  VLA_ASSIGN_OR_RETURN(auto tower, LoadSiglipText(folder, device));
  const fs::path path = folder / kTokenizerFile;
  VLA_ASSIGN_OR_RETURN(Tokenizer tokenizer, ReadTokenizer(path));
  if (tokenizer.size() > tower->vocabulary() ||
      tokenizer.trailing_tokens().size() != 1) {
    return absl::FailedPreconditionError(
        path.string() +
        " is not this model's: it has too many tokens, or adds none at the "
        "end");
  }
  return SentenceEncoder(std::move(tower), std::move(tokenizer), device);
}

at::Tensor SentenceEncoder::Encode(std::span<const std::string> texts) const {
  const int64_t context = tower_->context();
  // It also pads.
  const int64_t end = tokenizer_.trailing_tokens()[0];
  std::vector<int64_t> ids;
  std::vector<int64_t> lengths;
  for (const std::string& text : texts) {
    std::vector<int64_t> own = EncodeLeniently(tokenizer_, text);
    lengths.push_back(std::min(std::ssize(own) + 1, context));
    own.resize(lengths.back() - 1);
    own.resize(context, end);
    ids.insert(ids.end(), own.begin(), own.end());
  }
  const at::NoGradGuard no_gradients;
  const nn::FullPrecision fp32;
  const at::Tensor vectors = tower_->Forward(
      at::tensor(ids).view({-1, context}).to(device_),
      (at::arange(context) < at::tensor(lengths).unsqueeze(1)).to(device_));
  return (vectors / vectors.norm(2, 1, /*keepdim=*/true)).cpu().contiguous();
}

}  // namespace vla
