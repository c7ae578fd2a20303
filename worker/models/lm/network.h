#ifndef VLA_WORKER_MODELS_LM_NETWORK_H_
#define VLA_WORKER_MODELS_LM_NETWORK_H_

#include <cstdint>
#include <span>
#include <vector>

#include "worker/models/lm/config.h"
#include "worker/nn/decoder.h"

namespace vla::lm {

// The prompts of n groups, each of which has the same number of answers.
struct Prompts {
  // REQUIRES: there is one, and each has at least two tokens.
  static Prompts From(std::span<const std::vector<int64_t>> rows);
  Prompts To(at::Device device) const {
    return {head.to(device), real.to(device), last.to(device)};
  }

  // [n, longest - 1]: all but the last token, padded on the right; and true
  // where that is no padding.
  at::Tensor head;
  at::Tensor real;
  // [n]. It goes in with the answers, so that one pass gives all their logits.
  at::Tensor last;
};

// A decoder with its head, under transformers' names. Logits are float.
class Network : public nn::Module {
 public:
  explicit Network(const Sizes& sizes);

  at::Device device() const;

  // `ids` is [tokens]: sequences of those lengths, end to end. Returns [wanted,
  // vocabulary], for the tokens that follow those places.
  at::Tensor PackedLogits(const at::Tensor& ids, std::vector<int64_t> lengths,
                          const at::Tensor& wanted) const;

  // Of the tokens of `answers`, [n * group, longest], at the `wanted` indices
  // into all of them, and elsewhere 0. A group shares one pass over its prompt.
  at::Tensor AnswerLogProbabilities(const Prompts& prompts,
                                    const at::Tensor& answers,
                                    const at::Tensor& wanted) const;

  // For generating. The cache of the prompts' heads,
  nn::Decoder::Cache Prefill(const Prompts& prompts) const;
  // and [rows, vocabulary] after one token more in each row. `ids` and
  // `positions` are [rows], and `visible` is [rows, tokens so far].
  at::Tensor Step(const at::Tensor& ids, const at::Tensor& positions,
                  const at::Tensor& visible, nn::Decoder::Cache& cache) const;

 private:
  nn::DecoderPass HeadPass(const Prompts& prompts) const;
  at::Tensor Logits(const at::Tensor& outputs) const;

  nn::Decoder* decoder_;
  // Null if the embedding serves.
  nn::Linear* head_ = nullptr;
};

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_NETWORK_H_
