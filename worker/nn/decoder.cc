#include "worker/nn/decoder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace vla::nn {
namespace {

at::Tensor Leading(const at::Tensor& x, int64_t width) {
  return width == x.size(-1) ? x : x.narrow(-1, 0, width);
}

at::Tensor AddToLeading(const at::Tensor& x, const at::Tensor& change) {
  const int64_t rest = x.size(-1) - change.size(-1);
  return x + (rest == 0 ? change : at::constant_pad_nd(change, {0, rest}));
}

at::Tensor Pick(const at::Tensor& x, const at::Tensor& wanted) {
  return wanted.defined() ? x.flatten(0, 1).index_select(0, wanted) : x;
}

RmsNorm::Form NormsOf(const DecoderShape& shape) {
  return shape.gemma2 ? RmsNorm::Form::kCentered : RmsNorm::Form::kPlain;
}

at::Tensor NormIfAny(const RmsNorm* norm, const at::Tensor& x) {
  return norm ? norm->Forward(x) : x;
}

}  // namespace

DecoderLayer::DecoderLayer(const DecoderShape& shape, int64_t number) {
  const int64_t width = shape.attention.width;
  const Init weights = Normal(shape.deviation);
  const bool two_attentions = shape.expert && shape.expert->own_attention;

  const auto add_norm = [&](const char* name) {
    return Add<RmsNorm>(name, width, shape.norm_epsilon, NormsOf(shape));
  };

  attention_norm_ = add_norm("input_layernorm");
  plain_.attention = Add<SelfAttention>("self_attn", shape.attention, weights,
                                        two_attentions ? "_experts.0" : "");
  plain_.attention_width = plain_.mlp_width = width;
  expert_ = plain_;
  if (two_attentions) {
    SelfAttention::Shape own = shape.attention;
    expert_.attention_width = own.width = shape.expert->width;
    expert_.attention =
        Add<SelfAttention>("self_attn", own, weights, "_experts.1");
  }

  mlp_norm_ = add_norm("post_attention_layernorm");
  if (shape.gemma2) {
    after_attention_ =
        std::exchange(mlp_norm_, add_norm("pre_feedforward_layernorm"));
    after_mlp_ = add_norm("post_feedforward_layernorm");
    scoring_ = shape.gemma2->scoring;
    if (number % 2 == 0) window_ = shape.gemma2->window;
  }
  plain_.mlp = Add<GatedMlp>(
      shape.expert ? "moe.experts.0" : "mlp", width, shape.mlp_width, weights,
      kNoBias, shape.gemma2 ? Activation::kTanhGelu : Activation::kSilu);
  if (shape.expert) {
    expert_.mlp_width = shape.expert->width;
    expert_.mlp = Add<GatedMlp>("moe.experts.1", shape.expert->width,
                                shape.expert->mlp_width, weights, kNoBias);
  }
}

at::Tensor DecoderLayer::Forward(const at::Tensor& x, const DecoderPass& pass,
                                 const Rotation& rotation,
                                 const at::Tensor& wanted,
                                 KeyValues& memory) const {
  if (pass.continued.defined()) {
    memory = {memory.keys.index_select(0, pass.continued),
              memory.values.index_select(0, pass.continued)};
  }
  const Route* route = pass.by_expert ? &expert_ : &plain_;
  const Tensors outputs = Run(
      {x, pass.visible, wanted, memory.keys, memory.values},
      [this, route, rotation, packed = pass.packed,
       room = memory.room](const Tensors& in) -> Tensors {
        const at::Tensor normed =
            Leading(attention_norm_->Forward(in[0]), route->attention_width);
        const KeyValues all = KeyValues{in[3], in[4], room}.Append(
            route->attention->Memory(normed, rotation));
        if (in[2].defined() && in[2].numel() == 0)
          return {in[0].new_empty({0, in[0].size(2)}), all.keys, all.values};
        const at::Tensor attended = Mix(
            route->attention->Queries(normed, rotation), all, in[1], packed);
        return {Transform(Pick(in[0], in[2]), *route, Pick(attended, in[2])),
                all.keys, all.values};
      });
  memory = {outputs[1], outputs[2],
            std::max<int64_t>(memory.room - x.size(1), 0)};
  return outputs[0];
}

at::Tensor DecoderLayer::Mix(const at::Tensor& queries, const KeyValues& memory,
                             const at::Tensor& visible,
                             at::IntArrayRef packed) const {
  if (!packed.empty()) return AttendPacked(queries, memory, packed);
  const int64_t tokens = queries.size(2);
  return Attend(queries, memory,
                tokens > window_.value_or(tokens)
                    ? CausalMask(tokens, *window_, queries.device())
                    : visible,
                scoring_);
}

at::Tensor DecoderLayer::Transform(const at::Tensor& x, const Route& route,
                                   const at::Tensor& attended) const {
  const at::Tensor mixed = AddToLeading(
      x, NormIfAny(after_attention_, route.attention->Output(attended)));
  const at::Tensor normed = Leading(mlp_norm_->Forward(mixed), route.mlp_width);
  return AddToLeading(mixed, NormIfAny(after_mlp_, route.mlp->Forward(normed)));
}

Decoder::Decoder(const DecoderShape& shape)
    : shape_(shape),
      embedding_(Add<Embedding>("embed_tokens", shape.vocabulary,
                                shape.attention.width,
                                Normal(shape.deviation))) {
  for (int64_t i = 0; i < shape.layers; ++i)
    layers_.push_back(Add<DecoderLayer>(absl::StrCat("layers.", i), shape, i));
  norm_ = Add<RmsNorm>("norm", shape.attention.width, shape.norm_epsilon,
                       NormsOf(shape));
}

at::Tensor Decoder::Forward(const DecoderPass& pass, Cache& cache) const {
  return Forward(std::vector{pass}, cache)[0];
}

Tensors Decoder::Forward(const std::vector<DecoderPass>& passes,
                         Cache& cache) const {
  std::vector<Rotation> rotations;
  Tensors tokens;
  for (const DecoderPass& pass : passes) {
    rotations.emplace_back(RotaryAngles(pass.positions, shape_.rotary_sections,
                                        shape_.rotary_base,
                                        shape_.rotary_stretch));
    tokens.push_back(pass.inputs);
  }
  cache.resize(layers_.size());
  for (size_t i = 0; i < layers_.size(); ++i) {
    const bool last = i + 1 == layers_.size();
    for (size_t j = 0; j < passes.size(); ++j) {
      tokens[j] =
          layers_[i]->Forward(tokens[j], passes[j], rotations[j],
                              last ? passes[j].wanted : at::Tensor(), cache[i]);
    }
    // Nothing will follow, so recomputation need not keep them.
    if (!passes.back().packed.empty()) cache[i] = {};
  }
  for (at::Tensor& x : tokens) {
    if (x.numel() > 0) x = norm_->Forward(x);
  }
  return tokens;
}

}  // namespace vla::nn
