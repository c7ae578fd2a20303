#include "worker/nn/self_attention.h"

namespace vla::nn {

KeyValues KeyValues::Append(const KeyValues& later) const {
  if (!keys.defined()) return later;
  return {at::cat({keys, later.keys}, 2), at::cat({values, later.values}, 2)};
}

at::Tensor Attend(const at::Tensor& queries, const KeyValues& memory,
                  const at::Tensor& visible) {
  // `enable_gqa` is no use here: with a mask or in fp32 it can silently choose
  // the kernel that stores every score.
  const int64_t key_heads = memory.keys.size(1);
  const int64_t group = queries.size(1) / key_heads;
  if (!visible.defined()) {
    const auto for_each_head = [&](const at::Tensor& x) {
      return x.unsqueeze(2).expand({-1, -1, group, -1, -1}).flatten(1, 2);
    };
    return at::scaled_dot_product_attention(queries, for_each_head(memory.keys),
                                            for_each_head(memory.values), {}, 0,
                                            /*is_causal=*/true)
        .transpose(1, 2)
        .flatten(2);
  }
  // A group's heads pass as further tokens, so the memory is not copied.
  const at::Tensor mask =
      visible.size(1) == 1 ? visible : visible.repeat({1, group, 1});
  return at::scaled_dot_product_attention(
             queries.unflatten(1, {key_heads, group}).flatten(2, 3),
             memory.keys, memory.values, mask.unsqueeze(1))
      .unflatten(2, {group, -1})
      .permute({0, 3, 1, 2, 4})
      .flatten(2);
}

SelfAttention::SelfAttention(const Shape& shape, const Init& weights,
                             const std::string& suffix)
    : head_size_(shape.head_size) {
  const auto add = [&](const char* name, int64_t heads) {
    return Add<Linear>(name + suffix, shape.width, heads * head_size_, weights,
                       shape.biases ? Constant(0) : kNoBias);
  };
  queries_ = add("q_proj", shape.heads);
  keys_ = add("k_proj", shape.key_heads);
  values_ = add("v_proj", shape.key_heads);
  output_ = Add<Linear>("o_proj" + suffix, shape.heads * head_size_,
                        shape.width, weights, kNoBias);
}

at::Tensor SelfAttention::Heads(const Linear& projection, const at::Tensor& x,
                                const RmsNorm* norm) const {
  const at::Tensor heads = projection.Forward(x).unflatten(2, {-1, head_size_});
  return norm ? norm->Forward(heads).to(heads.scalar_type()) : heads;
}

at::Tensor SelfAttention::Queries(const at::Tensor& x, const Rotation& rotation,
                                  const RmsNorm* norm) const {
  return rotation.Apply(Heads(*queries_, x, norm)).transpose(1, 2);
}

KeyValues SelfAttention::Memory(const at::Tensor& x, const Rotation& rotation,
                                const RmsNorm* norm) const {
  return {rotation.Apply(Heads(*keys_, x, norm)).transpose(1, 2),
          Heads(*values_, x).transpose(1, 2)};
}

at::Tensor SelfAttention::Output(const at::Tensor& attended) const {
  return output_->Forward(attended);
}

}  // namespace vla::nn
