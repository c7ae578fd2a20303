#include "worker/nn/decoder.h"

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

}  // namespace

DecoderLayer::DecoderLayer(const DecoderShape& shape) {
  const int64_t width = shape.attention.width;
  const Init weights = Normal(shape.deviation);
  const bool two_attentions = shape.expert && shape.expert->own_attention;

  attention_norm_ = Add<RmsNorm>("input_layernorm", width, shape.norm_epsilon);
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

  mlp_norm_ =
      Add<RmsNorm>("post_attention_layernorm", width, shape.norm_epsilon);
  plain_.mlp = Add<GatedMlp>(shape.expert ? "moe.experts.0" : "mlp", width,
                             shape.mlp_width, weights, kNoBias);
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
      [this, route, rotation](const Tensors& in) {
        return Compute(in[0], *route, rotation, in[1], in[2], {in[3], in[4]});
      });
  memory = {outputs[1], outputs[2]};
  return outputs[0];
}

Tensors DecoderLayer::Compute(const at::Tensor& x, const Route& route,
                              const Rotation& rotation,
                              const at::Tensor& visible,
                              const at::Tensor& wanted,
                              const KeyValues& past) const {
  const at::Tensor normed =
      Leading(attention_norm_->Forward(x), route.attention_width);
  const KeyValues memory =
      past.Append(route.attention->Memory(normed, rotation));
  if (wanted.defined() && wanted.numel() == 0)
    return {at::empty({0, x.size(2)}, x.options()), memory.keys, memory.values};
  const at::Tensor attended =
      Attend(route.attention->Queries(normed, rotation), memory, visible);
  const at::Tensor mixed = AddToLeading(
      Pick(x, wanted), route.attention->Output(Pick(attended, wanted)));
  return {AddToLeading(mixed, route.mlp->Forward(Leading(
                                  mlp_norm_->Forward(mixed), route.mlp_width))),
          memory.keys, memory.values};
}

Decoder::Decoder(const DecoderShape& shape)
    : shape_(shape),
      embedding_(Add<Embedding>("embed_tokens", shape.vocabulary,
                                shape.attention.width,
                                Normal(shape.deviation))) {
  for (int64_t i = 0; i < shape.layers; ++i)
    layers_.push_back(Add<DecoderLayer>(absl::StrCat("layers.", i), shape));
  norm_ = Add<RmsNorm>("norm", shape.attention.width, shape.norm_epsilon);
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
                                        shape_.rotary_base));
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
  }
  for (at::Tensor& x : tokens) {
    if (x.numel() > 0) x = norm_->Forward(x);
  }
  return tokens;
}

}  // namespace vla::nn
