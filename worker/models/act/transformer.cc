#include "worker/models/act/transformer.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "worker/kernels/operations.h"
#include "worker/nn/attention.h"
#include "worker/nn/block.h"

namespace vla::act {

class Transformer::Layer : public nn::Block {
 public:
  Layer(const v1::ActSettings& settings, Role role)
      : pre_norm_(settings.pre_norm()),
        gelu_(settings.feedforward_activation() == v1::ActSettings::GELU),
        dropout_(settings.dropout()) {
    const int64_t width = settings.dim_model();
    const int64_t hidden = settings.dim_feedforward();
    // LeRobot leaves the style encoder at PyTorch's default distribution.
    const auto matrix = [&](int64_t inputs, int64_t outputs) {
      return role == Role::kStyleEncoder ? nn::FanInUniform(inputs)
                                         : nn::XavierUniform(inputs, outputs);
    };
    const auto attention = [&](const std::string& name) {
      return Add<nn::MultiheadAttention>(name, width, settings.n_heads(),
                                         dropout_, matrix(width, width));
    };
    const auto linear = [&](const std::string& name, int64_t in, int64_t out) {
      return Add<nn::Linear>(name, in, out, matrix(in, out),
                             nn::FanInUniform(in));
    };
    self_attention_ = attention("self_attn");
    if (role == Role::kDecoder) cross_attention_ = attention("multihead_attn");
    widen_ = linear("linear1", width, hidden);
    narrow_ = linear("linear2", hidden, width);
    for (int i = 1; i <= (cross_attention_ ? 3 : 2); ++i) {
      norms_.push_back(Add<nn::LayerNorm>(absl::StrCat("norm", i), width));
    }
  }

  at::Tensor Forward(const Sequence& own, const Sequence& memory) const {
    return Run({own.tokens, own.positions, own.visible, memory.tokens,
                memory.positions, memory.visible},
               [this](const nn::Tensors& in) {
                 return nn::Tensors{
                     Compute({in[0], in[1], in[2]}, {in[3], in[4], in[5]})};
               })[0];
  }

 private:
  at::Tensor Compute(const Sequence& own, const Sequence& memory) const {
    at::Tensor x = Residual(own.tokens, *norms_[0], [&](const at::Tensor& in) {
      const at::Tensor placed = in + own.positions;
      return self_attention_->Forward(placed, placed, in, own.visible);
    });
    if (cross_attention_ != nullptr) {
      x = Residual(x, *norms_[1], [&](const at::Tensor& in) {
        return cross_attention_->Forward(in + own.positions,
                                         memory.tokens + memory.positions,
                                         memory.tokens, memory.visible);
      });
    }
    return Residual(x, *norms_.back(), [&](const at::Tensor& in) {
      const at::Tensor wide = widen_->Forward(in);
      return narrow_->Forward(Dropout(gelu_ ? at::gelu(wide) : wide.relu()));
    });
  }

  at::Tensor Dropout(const at::Tensor& x) const {
    return kernels::Dropout(x, dropout_, training());
  }

  template <typename Branch>
  at::Tensor Residual(const at::Tensor& x, const nn::LayerNorm& norm,
                      Branch branch) const {
    return pre_norm_ ? x + Dropout(branch(norm.Forward(x)))
                     : norm.Forward(x + Dropout(branch(x)));
  }

  bool pre_norm_;
  bool gelu_;
  double dropout_;
  nn::MultiheadAttention* self_attention_ = nullptr;
  nn::MultiheadAttention* cross_attention_ = nullptr;
  nn::Linear* widen_ = nullptr;
  nn::Linear* narrow_ = nullptr;
  std::vector<nn::LayerNorm*> norms_;
};

Transformer::Transformer(const v1::ActSettings& settings, Role role, int layers)
    : layers_(layers) {
  for (int i = 0; i < layers; ++i) {
    layers_[i] = Add<Layer>(absl::StrCat("layers.", i), settings, role);
  }
  if (settings.pre_norm() || role == Role::kDecoder) {
    final_norm_ = Add<nn::LayerNorm>("norm", settings.dim_model());
  }
}

at::Tensor Transformer::Forward(Sequence sequence,
                                const Sequence& memory) const {
  for (const Layer* layer : layers_) {
    sequence.tokens = layer->Forward(sequence, memory);
  }
  return final_norm_ ? final_norm_->Forward(sequence.tokens) : sequence.tokens;
}

}  // namespace vla::act
