// The decoder of Qwen2, Llama and Gemma 2, with an optional second expert.
#ifndef VLA_WORKER_NN_DECODER_H_
#define VLA_WORKER_NN_DECODER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "worker/nn/block.h"
#include "worker/nn/self_attention.h"

namespace vla::nn {

struct DecoderShape {
  // Weights that only some tokens use, under Wall-X's names.
  struct Expert {
    // It reads and writes this many leading channels.
    int64_t width;
    int64_t mlp_width;
    // Else it shares the attention's projections, as it always does the norms.
    bool own_attention = false;
  };

  int64_t vocabulary;
  int64_t layers;
  SelfAttention::Shape attention;
  int64_t mlp_width;
  double norm_epsilon;
  // See RotaryAngles(). Plain text has one section, of half a head.
  double rotary_base;
  std::vector<int64_t> rotary_sections;
  // Of fresh matrices.
  double deviation;
  std::optional<Expert> expert = {};
  std::optional<RotaryStretch> rotary_stretch = {};

  // It has centred norms before and after each branch, and GELU. It takes only
  // one stretch, with no `visible`.
  struct Gemma2 {
    Scoring scoring;
    // The even layers see only this many tokens.
    int64_t window;
  };
  std::optional<Gemma2> gemma2 = {};
};

// A stretch of each of n sequences, whose tokens all use the same weights.
struct DecoderPass {
  // [n, tokens, width], float.
  at::Tensor inputs;
  // [n, tokens, axes].
  at::Tensor positions;
  // As for Attend(), over the past's tokens and then these. Pad on the right,
  // and a first stretch needs none.
  at::Tensor visible = {};
  // If defined, the only tokens whose outputs are needed, as indices into
  // n * tokens. There may be none.
  at::Tensor wanted = {};
  bool by_expert = false;
  // If defined, it continues only these of the sequences so far.
  at::Tensor continued = {};
  // If there are any, n is 1, and sequences of these lengths lie end to end.
  // Nothing comes before or after them.
  std::vector<int64_t> packed = {};
};

class DecoderLayer : public Block {
 public:
  DecoderLayer(const DecoderShape& shape, int64_t number);

  // Appends the tokens to `memory`. `wanted` is undefined, or the pass's.
  at::Tensor Forward(const at::Tensor& x, const DecoderPass& pass,
                     const Rotation& rotation, const at::Tensor& wanted,
                     KeyValues& memory) const;

 private:
  struct Route {
    SelfAttention* attention = nullptr;
    int64_t attention_width = 0;
    GatedMlp* mlp = nullptr;
    int64_t mlp_width = 0;
  };

  at::Tensor Mix(const at::Tensor& queries, const KeyValues& memory,
                 const at::Tensor& visible, at::IntArrayRef packed) const;
  // All that follows the attention.
  at::Tensor Transform(const at::Tensor& x, const Route& route,
                       const at::Tensor& attended) const;

  Scoring scoring_;
  std::optional<int64_t> window_;
  RmsNorm* attention_norm_;
  RmsNorm* mlp_norm_;
  // Gemma 2's.
  RmsNorm* after_attention_ = nullptr;
  RmsNorm* after_mlp_ = nullptr;
  Route plain_;
  Route expert_;
};

class Decoder : public Module {
 public:
  // For each layer, or empty before the first stretch. Copies are cheap, and
  // gradients flow through it.
  using Cache = std::vector<KeyValues>;

  explicit Decoder(const DecoderShape& shape);

  const Embedding& embedding() const { return *embedding_; }

  // Continues the sequences in `cache`, and appends to it. Returns the normed
  // outputs: [n, tokens, width], or [wanted, width].
  at::Tensor Forward(const DecoderPass& pass, Cache& cache) const;
  // The same for stretches that follow one another, but layer by layer, as
  // training must.
  Tensors Forward(const std::vector<DecoderPass>& passes, Cache& cache) const;

 private:
  DecoderShape shape_;
  Embedding* embedding_;
  std::vector<DecoderLayer*> layers_;
  RmsNorm* norm_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_DECODER_H_
