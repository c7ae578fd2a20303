#ifndef VLA_WORKER_MODELS_SENTENCE_ENCODER_H_
#define VLA_WORKER_MODELS_SENTENCE_ENCODER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "common/base/files.h"
#include "worker/nn/siglip.h"
#include "worker/text/tokenizer.h"

namespace vla {

// Of a folder that transformers saved, with the text tower alone or with both.
absl::StatusOr<std::unique_ptr<nn::SiglipText>> LoadSiglipText(
    const fs::path& folder, at::Device device);

// SigLIP's text tower with its tokenizer, for inference in fp32. Thread-safe.
class SentenceEncoder {
 public:
  static absl::StatusOr<SentenceEncoder> Load(const fs::path& folder,
                                              at::Device device);

  // [n, width], of unit length, on the CPU. The padding is masked.
  // REQUIRES: there is a text.
  at::Tensor Encode(std::span<const std::string> texts) const;

 private:
  SentenceEncoder(std::unique_ptr<nn::SiglipText> tower, Tokenizer tokenizer,
                  at::Device device)
      : tower_(std::move(tower)),
        tokenizer_(std::move(tokenizer)),
        device_(device) {}

  std::unique_ptr<nn::SiglipText> tower_;
  Tokenizer tokenizer_;
  at::Device device_;
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_SENTENCE_ENCODER_H_
