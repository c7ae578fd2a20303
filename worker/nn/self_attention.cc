#include "worker/nn/self_attention.h"

#include <cmath>
#include <limits>
#include <vector>

#include "worker/kernels/operations.h"

namespace vla::nn {
namespace {

at::Tensor AttendWithCap(const at::Tensor& queries, const KeyValues& memory,
                         const at::Tensor& mask, const Scoring& scoring) {
  const double scale = scoring.scale.value_or(1 / std::sqrt(queries.size(3)));
  const at::Tensor scores =
      at::matmul(queries, memory.keys.transpose(2, 3)).to(at::kFloat);
  return at::matmul(
      (*scoring.cap * at::tanh(scores * (scale / *scoring.cap)))
          .masked_fill(~mask, std::numeric_limits<float>::lowest())
          .softmax(-1),
      memory.values);
}

}  // namespace

KeyValues KeyValues::Append(const KeyValues& later) const {
  if (!keys.defined()) return later;
  const int64_t added = later.keys.size(2);
  if (added > room)
    return {at::cat({keys, later.keys}, 2), at::cat({values, later.values}, 2)};
  const auto grow = [&](const at::Tensor& old, const at::Tensor& more) {
    std::vector<int64_t> shape = old.sizes().vec();
    shape[2] += added;
    at::Tensor all = old.as_strided(shape, old.strides());
    all.narrow(2, old.size(2), added).copy_(more);
    return all;
  };
  return {grow(keys, later.keys), grow(values, later.values), room - added};
}

KeyValues KeyValues::WithRoom(const at::Tensor& rows, int64_t tokens) const {
  const auto move = [&](const at::Tensor& x) {
    return x.new_empty({rows.size(0), x.size(1), x.size(2) + tokens, x.size(3)})
        .narrow(2, 0, x.size(2))
        .copy_(x.index_select(0, rows));
  };
  return {move(keys), move(values), tokens};
}

at::Tensor Attend(const at::Tensor& queries, const KeyValues& memory,
                  const at::Tensor& visible, const Scoring& scoring) {
  if (scoring.cap && !visible.defined()) {
    const int64_t tokens = queries.size(2);
    return Attend(queries, memory, CausalMask(tokens, tokens, queries.device()),
                  scoring);
  }
  if (!scoring.cap) {
    return kernels::Attend(queries, memory.keys, memory.values,
                           {.visible = visible,
                            .causal = !visible.defined(),
                            .scale = scoring.scale});
  }
  const int64_t key_heads = memory.keys.size(1);
  const int64_t group = queries.size(1) / key_heads;
  // A group's heads pass as further tokens, so the memory is not copied.
  const at::Tensor mask =
      (visible.size(1) == 1 ? visible : visible.repeat({1, group, 1}))
          .unsqueeze(1);
  const at::Tensor grouped =
      queries.unflatten(1, {key_heads, group}).flatten(2, 3);
  return AttendWithCap(grouped, memory, mask, scoring)
      .unflatten(2, {group, -1})
      .permute({0, 3, 1, 2, 4})
      .flatten(2);
}

at::Tensor AttendPacked(const at::Tensor& queries, const KeyValues& memory,
                        at::IntArrayRef lengths) {
  std::vector<at::Tensor> parts = queries.split_with_sizes(lengths, 2);
  const std::vector<at::Tensor> keys = memory.keys.split_with_sizes(lengths, 2);
  const std::vector<at::Tensor> values =
      memory.values.split_with_sizes(lengths, 2);
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = Attend(parts[i], {keys[i], values[i]}, {});
  return at::cat(parts, 1);
}

at::Tensor CausalMask(int64_t tokens, int64_t window, at::Device device) {
  return at::ones({1, tokens, tokens}, at::device(device).dtype(at::kBool))
      .tril_()
      .triu_(1 - window);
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
