#include "worker/nn/qwen_vision.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "worker/kernels/operations.h"
#include "worker/nn/block.h"
#include "worker/nn/qwen_pictures.h"
#include "worker/nn/rotary.h"

namespace vla::nn {
namespace {

constexpr double kVisionEpsilon = 1e-6;
constexpr double kRotaryBase = 10000;

// How the patches of a stack of pictures are laid out: window by window, with
// windows of one size together. Each size is then a dense batch for attention,
// with no mask and no padding.
struct Layout {
  int64_t pictures = 0;
  // Of one picture.
  int64_t patches = 0;
  // For each size of window, the patches in one, and in all of a picture's.
  std::vector<int64_t> window_sizes = {};
  std::vector<int64_t> totals = {};
  // [tokens]: which token, counted row by row, is at each place.
  at::Tensor order = {};
  // [patches, 2]: row and column.
  at::Tensor coordinates = {};
};

// Cuts one dimension into its whole windows and the rest. In each part that is
// not empty, that dimension becomes two: the window, and the place in it.
std::vector<at::Tensor> CutIntoWindows(const at::Tensor& x, int64_t dim,
                                       int64_t window) {
  const int64_t whole = x.size(dim) / window * window;
  std::vector<at::Tensor> parts;
  if (whole > 0)
    parts.push_back(x.slice(dim, 0, whole).unflatten(dim, {-1, window}));
  if (whole < x.size(dim)) parts.push_back(x.slice(dim, whole).unsqueeze(dim));
  return parts;
}

// On the stack's device, since a copy from the host could not be replayed.
Layout LayOut(const QwenVision::Shape& shape, const at::Tensor& stack) {
  const int64_t rows = stack.size(1) / shape.token_side();
  const int64_t columns = stack.size(2) / shape.token_side();
  const int64_t unit = shape.merge * shape.merge;
  const auto count = [&](int64_t end) {
    return at::arange(end, stack.options().dtype(at::kLong));
  };
  std::map<int64_t, std::vector<at::Tensor>> by_size;
  for (const at::Tensor& band : CutIntoWindows(
           count(rows * columns).view({rows, columns}), 0, shape.window)) {
    for (const at::Tensor& part : CutIntoWindows(band, 2, shape.window))
      by_size[part.size(1) * part.size(3)].push_back(
          part.transpose(1, 2).flatten());
  }
  Layout layout = {stack.size(0), rows * columns * unit};
  std::vector<at::Tensor> order;
  for (const auto& [size, tokens] : by_size) {
    order.push_back(at::cat(tokens));
    layout.window_sizes.push_back(size * unit);
    layout.totals.push_back(order.back().size(0) * unit);
  }
  layout.order = at::cat(order);
  const at::Tensor token = layout.order.unsqueeze(1);
  const at::Tensor patch = count(unit);
  layout.coordinates =
      at::stack({token.floor_divide(columns) * shape.merge +
                     patch.floor_divide(shape.merge),
                 token % columns * shape.merge + patch % shape.merge},
                2)
          .view({-1, 2});
  return layout;
}

// These two spare the usual case, of one part, its copies.
std::vector<at::Tensor> Split(const at::Tensor& x, at::IntArrayRef sizes,
                              int64_t dim) {
  return sizes.size() == 1 ? std::vector{x} : x.split_with_sizes(sizes, dim);
}

at::Tensor Join(const std::vector<at::Tensor>& parts, int64_t dim) {
  return parts.size() == 1 ? parts[0] : at::cat(parts, dim);
}

// The inputs are [pictures, patches, heads, size], and so is the result.
at::Tensor AttendInWindows(const std::array<at::Tensor, 3>& inputs,
                           at::IntArrayRef window_sizes,
                           at::IntArrayRef totals) {
  std::array<std::vector<at::Tensor>, 3> parts;
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = Split(inputs[i], totals, 1);
  std::vector<at::Tensor> outputs(totals.size());
  for (size_t kind = 0; kind < totals.size(); ++kind) {
    const auto windows = [&](int input) {
      return parts[input][kind]
          .unflatten(1, {-1, window_sizes[kind]})
          .flatten(0, 1)
          .transpose(1, 2);
    };
    outputs[kind] = kernels::Attend(windows(0), windows(1), windows(2))
                        .reshape(parts[0][kind].sizes());
  }
  return Join(outputs, 1);
}

}  // namespace

class QwenVision::Layer : public Block {
 public:
  Layer(const Shape& shape, bool whole)
      : heads_(shape.heads),
        whole_(whole),
        attention_norm_(Add<RmsNorm>("norm1", shape.width, kVisionEpsilon)),
        inputs_(Add<Linear>("attn.qkv", shape.width, 3 * shape.width,
                            Normal(shape.deviation), Constant(0))),
        output_(Add<Linear>("attn.proj", shape.width, shape.width,
                            Normal(shape.deviation), Constant(0))),
        mlp_norm_(Add<RmsNorm>("norm2", shape.width, kVisionEpsilon)),
        mlp_(Add<GatedMlp>("mlp", shape.width, shape.mlp_width,
                           Normal(shape.deviation), Constant(0))) {}

  // `x` is [patches, width], and has `sizes[i]` patches of stack i.
  at::Tensor Forward(const at::Tensor& x, const Rotation& rotation,
                     const std::vector<Layout>& layouts,
                     const std::vector<int64_t>& sizes) const {
    return Run({x}, [=, this](const Tensors& inputs) {
      return Tensors{Compute(inputs[0], rotation, layouts, sizes)};
    })[0];
  }

 private:
  at::Tensor Compute(const at::Tensor& x, const Rotation& rotation,
                     std::span<const Layout> layouts,
                     at::IntArrayRef sizes) const {
    const std::vector<at::Tensor> inputs =
        inputs_->Forward(attention_norm_->Forward(x))
            .unflatten(1, {3, heads_, -1})
            .unbind(1);
    const auto queries = Split(rotation.Apply(inputs[0]), sizes, 0);
    const auto keys = Split(rotation.Apply(inputs[1]), sizes, 0);
    const auto values = Split(inputs[2], sizes, 0);
    std::vector<at::Tensor> attended(layouts.size());
    for (size_t i = 0; i < layouts.size(); ++i) {
      const Layout& layout = layouts[i];
      std::array stack = {queries[i], keys[i], values[i]};
      for (at::Tensor& part : stack)
        part = part.unflatten(0, {layout.pictures, -1});
      attended[i] =
          (whole_ ? AttendInWindows(stack, layout.patches, layout.patches)
                  : AttendInWindows(stack, layout.window_sizes, layout.totals))
              .reshape({-1, x.size(1)});
    }
    const at::Tensor mixed = x + output_->Forward(Join(attended, 0));
    return mixed + mlp_->Forward(mlp_norm_->Forward(mixed));
  }

  int64_t heads_;
  bool whole_;
  RmsNorm* attention_norm_;
  Linear* inputs_;
  Linear* output_;
  RmsNorm* mlp_norm_;
  GatedMlp* mlp_;
};

QwenVision::QwenVision(const Shape& shape)
    : shape_(shape),
      patch_weight_(
          AddParameter("patch_embed.proj.weight",
                       {shape.width, 3, shape.frames, shape.patch, shape.patch},
                       Normal(shape.deviation))) {
  for (int64_t i = 0; i < shape.depth; ++i) {
    blocks_.push_back(
        Add<Layer>(absl::StrCat("blocks.", i), shape,
                   std::ranges::count(shape.whole_blocks, i) > 0));
  }
  const int64_t merged = shape.width * shape.merge * shape.merge;
  merger_norm_ = Add<RmsNorm>("merger.ln_q", shape.width, kVisionEpsilon);
  merger_input_ = Add<Linear>("merger.mlp.0", merged, merged,
                              Normal(shape.deviation), Constant(0));
  merger_output_ = Add<Linear>("merger.mlp.2", merged, shape.output_width,
                               Normal(shape.deviation), Constant(0));
}

at::Tensor QwenVision::Forward(std::span<const at::Tensor> stacks) const {
  const int64_t unit = shape_.merge * shape_.merge;
  std::vector<Layout> layouts;
  std::vector<int64_t> sizes;
  std::vector<at::Tensor> patches;
  std::vector<at::Tensor> coordinates;
  // For each token in the layouts' order, its row in the result.
  std::vector<at::Tensor> rows;
  int64_t tokens = 0;
  for (const at::Tensor& stack : stacks) {
    const Layout& layout = layouts.emplace_back(LayOut(shape_, stack));
    sizes.push_back(layout.pictures * layout.patches);
    patches.push_back(CutIntoPatches(stack, shape_.patch, shape_.merge)
                          .index_select(1, layout.order)
                          .flatten(0, 2));
    coordinates.push_back(layout.coordinates.repeat({layout.pictures, 1}));
    const int64_t end = tokens + sizes.back() / unit;
    const at::Tensor firsts =
        at::arange(tokens, end, layout.patches / unit, layout.order.options());
    rows.push_back((firsts.unsqueeze(1) + layout.order).flatten());
    tokens = end;
  }
  const Rotation rotation(
      (Join(coordinates, 0).unsqueeze(2) *
       RotaryFrequencies(shape_.width / shape_.heads / 4, kRotaryBase,
                         patch_weight_.device()))
          .flatten(1));

  // The frames are equal, so their weights can be added first. Under autocast
  // too, the residual stream is in fp32.
  at::Tensor x =
      kernels::Linear(Join(patches, 0), patch_weight_.sum(2).flatten(1))
          .to(at::kFloat);
  for (const Layer* block : blocks_)
    x = block->Forward(x, rotation, layouts, sizes);
  x = merger_output_->Forward(at::gelu(
      merger_input_->Forward(merger_norm_->Forward(x).view({tokens, -1}))));
  return at::empty_like(x).index_copy_(0, Join(rows, 0), x);
}

}  // namespace vla::nn
