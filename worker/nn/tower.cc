#include "worker/nn/tower.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "worker/nn/block.h"

namespace vla::nn {

class Tower::Layer : public Block {
 public:
  explicit Layer(const Shape& shape) : insulated_(shape.insulated) {
    const auto add_norm = [&](const char* name) {
      return Add<ConditionedNorm>(name, shape.attention.width,
                                  shape.norm_epsilon, shape.conditioning);
    };
    const Init weights = Normal(shape.deviation);
    attention_norm_ = add_norm("input_layernorm");
    attention_ = Add<SelfAttention>("self_attn", shape.attention, weights);
    if (shape.head_norms) {
      const int64_t size = shape.attention.head_size;
      query_norm_ = Add<RmsNorm>("q_layernorm", size, shape.norm_epsilon);
      key_norm_ = Add<RmsNorm>("k_layernorm", size, shape.norm_epsilon);
    }
    mlp_norm_ = add_norm("post_attention_layernorm");
    mlp_ = Add<GatedMlp>("mlp", shape.attention.width, shape.mlp_width, weights,
                         kNoBias, shape.activation);
  }

  // Returns the outputs, if they are `wanted`. If `memory` is empty it becomes
  // these tokens' keys and values, and otherwise it is an earlier tower's.
  at::Tensor Forward(const at::Tensor& x, const Pass& pass,
                     const Rotation& rotation, bool wanted,
                     KeyValues& memory) const {
    const bool leads = !memory.keys.defined();
    const Tensors outputs = Run(
        {x, pass.condition, memory.keys, memory.values},
        [=, this, visible = pass.visible](const Tensors& in) {
          const ConditionedNorm::Result normed =
              attention_norm_->Forward(in[0], in[1]);
          const KeyValues all =
              KeyValues{in[2], in[3]}.Append(OwnMemory(normed, rotation));
          Tensors out(3);
          if (wanted) {
            out[0] = Transform(in[0], in[1], normed,
                               Attend(Queries(normed, rotation), all, visible));
          }
          if (leads) std::tie(out[1], out[2]) = std::tie(all.keys, all.values);
          return out;
        });
    if (leads) memory = {outputs[1], outputs[2]};
    return outputs[0];
  }

 private:
  at::Tensor Insulate(const at::Tensor& x) const {
    return insulated_ ? x.detach() : x;
  }

  at::Tensor Queries(const ConditionedNorm::Result& x,
                     const Rotation& rotation) const {
    return Insulate(attention_->Queries(x.normed, rotation, query_norm_));
  }

  KeyValues OwnMemory(const ConditionedNorm::Result& x,
                      const Rotation& rotation) const {
    const KeyValues own = attention_->Memory(x.normed, rotation, key_norm_);
    return {Insulate(own.keys), Insulate(own.values)};
  }

  // All that follows the attention.
  at::Tensor Transform(const at::Tensor& x, const at::Tensor& condition,
                       const ConditionedNorm::Result& before,
                       const at::Tensor& attended) const {
    const at::Tensor mixed = before.AddBranch(x, attention_->Output(attended));
    const ConditionedNorm::Result after = mlp_norm_->Forward(mixed, condition);
    return after.AddBranch(mixed, mlp_->Forward(after.normed));
  }

  bool insulated_;
  ConditionedNorm* attention_norm_;
  SelfAttention* attention_;
  RmsNorm* query_norm_ = nullptr;
  RmsNorm* key_norm_ = nullptr;
  ConditionedNorm* mlp_norm_;
  GatedMlp* mlp_;
};

Tower::Tower(const Shape& shape) : shape_(shape) {
  for (int64_t i = 0; i < shape.layers; ++i)
    layers_.push_back(Add<Layer>(absl::StrCat("layers.", i), shape));
  norm_ = Add<ConditionedNorm>("norm", shape.attention.width,
                               shape.norm_epsilon, shape.output_conditioning);
}

Rotation Tower::RotationAt(const at::Tensor& positions) const {
  return Rotation(positions.unsqueeze(2) *
                  RotaryFrequencies(shape_.attention.head_size / 2,
                                    shape_.rotary_base, positions.device()));
}

Tower::Memory Tower::Lead(const Pass& pass, at::Tensor* outputs) const {
  const Rotation rotation = RotationAt(pass.positions);
  Memory memory(layers_.size());
  at::Tensor x = pass.inputs.to(at::kFloat);
  for (size_t i = 0; i < layers_.size(); ++i) {
    const bool wanted = outputs != nullptr || i + 1 < layers_.size();
    x = layers_[i]->Forward(x, pass, rotation, wanted, memory[i]);
  }
  if (outputs) *outputs = norm_->Forward(x, pass.condition).normed;
  return memory;
}

bool Tower::ShapesMemory(std::string_view name) const {
  if (!absl::ConsumePrefix(&name,
                           absl::StrCat("layers.", shape_.layers - 1, ".")))
    return !name.starts_with("norm.");
  return name.starts_with("input_layernorm.") ||
         name.starts_with("k_layernorm.") || name.starts_with("self_attn.k_") ||
         name.starts_with("self_attn.v_");
}

at::Tensor Tower::Follow(const Pass& pass, const Memory& earlier) const {
  const Rotation rotation = RotationAt(pass.positions);
  at::Tensor x = pass.inputs.to(at::kFloat);
  for (size_t i = 0; i < layers_.size(); ++i) {
    KeyValues memory = earlier[i];
    x = layers_[i]->Forward(x, pass, rotation, /*wanted=*/true, memory);
  }
  return norm_->Forward(x, pass.condition).normed;
}

}  // namespace vla::nn
