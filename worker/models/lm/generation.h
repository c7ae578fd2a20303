#ifndef VLA_WORKER_MODELS_LM_GENERATION_H_
#define VLA_WORKER_MODELS_LM_GENERATION_H_

#include <cstdint>
#include <span>
#include <vector>

#include "proto/sampling.pb.h"
#include "worker/models/lm/chat.h"
#include "worker/models/lm/network.h"

namespace vla::lm {

// The tokens that may be drawn, the likeliest first. Both are [rows, k], on the
// CPU.
struct Shortlist {
  at::Tensor ids;
  // Double. Those that top-p removes have 0.
  at::Tensor probabilities;
};
// After the temperature, top-k and top-p, in that order.
Shortlist ShortlistOf(const at::Tensor& logits,
                      const v1::TextSampling& sampling);

struct Generation {
  v1::TextSampling sampling;
  // Answers to each prompt.
  int count;
  // Of a prompt with its answer.
  int64_t max_length;
};

// The answers to each prompt in turn, each with its stop unless a limit cut it
// short. Every answer has random numbers of its own, which come from its
// prompt's seed and its place in the group.
// REQUIRES: `prompts` is on the network's device, and shorter than the limit.
std::vector<Ids> Generate(const Network& network, const Chat& chat,
                          const Prompts& prompts,
                          std::span<const uint64_t> seeds,
                          const Generation& generation);

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_GENERATION_H_
