// Attention as Qwen, Llama and Gemma have it: rotary, with grouped key heads.
#ifndef VLA_WORKER_NN_SELF_ATTENTION_H_
#define VLA_WORKER_NN_SELF_ATTENTION_H_

#include <cstdint>
#include <optional>
#include <string>

#include "worker/nn/layers.h"
#include "worker/nn/rotary.h"

namespace vla::nn {

// Each is [n, key heads, tokens, head size]. The keys are already turned.
struct KeyValues {
  // These tokens, if any, and then `later`.
  KeyValues Append(const KeyValues& later) const;
  // For generating, without gradients: those `rows`, in memory to which that
  // many `tokens` can be appended with no copy. Append only to the newest.
  KeyValues WithRoom(const at::Tensor& rows, int64_t tokens) const;

  at::Tensor keys;
  at::Tensor values;
  int64_t room = 0;
};

struct Scoring {
  // Default: one over the root of the head size.
  std::optional<double> scale = {};
  // Scores become cap * tanh(score / cap), which no fused kernel can do.
  std::optional<double> cap = {};
};

// `queries` is [n, heads, tokens, head size], and consecutive heads share a key
// head. `visible` is [n, tokens or 1, keys], and true where a token may look.
// If it is undefined, the keys are the same tokens' and attention is causal,
// which allows the fastest kernel. Returns [n, tokens, heads * head size].
at::Tensor Attend(const at::Tensor& queries, const KeyValues& memory,
                  const at::Tensor& visible, const Scoring& scoring = {});
// Causal attention within each of some sequences, which lie end to end.
at::Tensor AttendPacked(const at::Tensor& queries, const KeyValues& memory,
                        at::IntArrayRef lengths);

// [1, tokens, tokens]: each token sees itself and those before, `window` in
// all.
at::Tensor CausalMask(int64_t tokens, int64_t window, at::Device device);

// The four projections round Attend(). They are apart from it so that towers
// with projections of their own can share one attention.
class SelfAttention : public Module {
 public:
  struct Shape {
    int64_t width;
    int64_t heads;
    int64_t key_heads;
    int64_t head_size;
    // On the queries, keys and values.
    bool biases = true;
  };
  // `suffix` follows each of the names q_proj, k_proj, v_proj and o_proj.
  SelfAttention(const Shape& shape, const Init& weights,
                const std::string& suffix = "");

  // `x` is [n, tokens, width]. A `norm` applies to each head's queries or keys,
  // before they are turned.
  at::Tensor Queries(const at::Tensor& x, const Rotation& rotation,
                     const RmsNorm* norm = nullptr) const;
  KeyValues Memory(const at::Tensor& x, const Rotation& rotation,
                   const RmsNorm* norm = nullptr) const;
  at::Tensor Output(const at::Tensor& attended) const;

 private:
  at::Tensor Heads(const Linear& projection, const at::Tensor& x,
                   const RmsNorm* norm = nullptr) const;

  int64_t head_size_;
  Linear* queries_;
  Linear* keys_;
  Linear* values_;
  Linear* output_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_SELF_ATTENTION_H_
