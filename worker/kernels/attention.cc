#include <cmath>

#include "worker/kernels/dispatch.h"
#include "worker/kernels/operations.h"

namespace vla::kernels {
namespace {

// With fewer, copying the keys would take longer than using them.
constexpr int64_t kFewestQueries = 4;

at::Tensor WithContiguousRows(const at::Tensor& x) {
  return !x.defined() || x.stride(-1) == 1 ? x : x.contiguous();
}

Heads HeadsOf(const at::Tensor& x) {
  return {Data(x), x.stride(0), x.stride(1), x.stride(2)};
}

// [n, tokens, heads * size] as [n, heads, tokens, size].
at::Tensor ByHead(const at::Tensor& x, int64_t heads) {
  return x.unflatten(2, {heads, -1}).transpose(1, 2);
}

// The tensors are the queries, keys, values, mask, output and log sums.
Attention Describe(const Gradients& tensors, Context& context) {
  const at::Tensor& queries = tensors[0];
  const at::Tensor& keys = tensors[1];
  const at::Tensor& visible = tensors[3];
  const auto step = [&](int dimension) {
    return visible.defined() && visible.size(dimension) > 1
               ? visible.stride(dimension)
               : 0;
  };
  auto& saved = context.saved_data;
  return {.sequences = queries.size(0),
          .heads = queries.size(1),
          .group = queries.size(1) / keys.size(1),
          .query_count = queries.size(2),
          .key_count = keys.size(2),
          .size = queries.size(3),
          .scale = static_cast<float>(saved["scale"].toDouble()),
          .causal = saved["causal"].toBool(),
          .visible = visible.defined() ? visible.data_ptr<bool>() : nullptr,
          .visible_sequence_step = step(0),
          .visible_query_step = step(1),
          .dropout = {saved["dropout"].toDouble(),
                      static_cast<uint64_t>(saved["seed"].toInt())},
          .queries = HeadsOf(queries),
          .keys = HeadsOf(keys),
          .values = HeadsOf(tensors[2]),
          .output = HeadsOf(ByHead(tensors[4], queries.size(1))),
          .log_sums = Data(tensors[5])};
}

struct AttentionFunction : torch::autograd::Function<AttentionFunction> {
  static at::Tensor forward(Context* context, const at::Tensor& queries,
                            const at::Tensor& keys, const at::Tensor& values,
                            const AttentionOptions& options) {
    RECORD_FUNCTION("vla::attend", std::vector<c10::IValue>({queries, keys}));
    auto& saved = context->saved_data;
    saved["scale"] = options.scale.value_or(1 / std::sqrt(queries.size(3)));
    saved["causal"] = options.causal;
    saved["dropout"] = options.dropout;
    saved["seed"] = static_cast<int64_t>(DrawDropout(options.dropout).seed);
    const Gradients tensors = {
        queries,
        keys,
        values,
        WithContiguousRows(options.visible),
        queries.new_empty({queries.size(0), queries.size(2),
                           queries.size(1) * queries.size(3)}),
        queries.new_empty(queries.sizes().slice(0, 3))};
    ChosenRoutines().attend(Describe(tensors, *context));
    context->save_for_backward(tensors);
    return tensors[4];
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const Gradients saved = context->get_saved_variables();
    RECORD_FUNCTION("vla::attend_backward",
                    std::vector<c10::IValue>({saved[0], saved[1]}));
    const Attention all = Describe(saved, *context);
    const at::Tensor of_output = given[0].contiguous();
    const at::Tensor of_queries = ByHead(at::empty_like(of_output), all.heads);
    const at::Tensor of_memory = of_output.new_zeros(
        {2, all.sequences, all.key_count, all.heads, all.size});
    ChosenRoutines().attention_gradients(
        all, {HeadsOf(ByHead(of_output, all.heads)), HeadsOf(of_queries),
              HeadsOf(of_memory[0].transpose(1, 2)),
              HeadsOf(of_memory[1].transpose(1, 2))});
    const at::Tensor shared =
        (all.group == 1 ? of_memory
                        : of_memory.unflatten(3, {-1, all.group}).sum(4))
            .transpose(2, 3);
    return {of_queries, shared[0], shared[1], {}};
  }
};

// `enable_gqa` is no use here: with a mask or in fp32 it can silently choose
// the kernel that stores every score.
at::Tensor AttendByLibTorch(const at::Tensor& queries, const at::Tensor& keys,
                            const at::Tensor& values,
                            const AttentionOptions& options) {
  const int64_t group = queries.size(1) / keys.size(1);
  if (options.causal) {
    const auto for_each_head = [&](const at::Tensor& x) {
      return x.unsqueeze(2).expand({-1, -1, group, -1, -1}).flatten(1, 2);
    };
    return at::scaled_dot_product_attention(
               queries, for_each_head(keys), for_each_head(values), {},
               options.dropout, /*is_causal=*/true, options.scale)
        .transpose(1, 2)
        .flatten(2);
  }
  // A group's heads pass as further tokens, so the memory is not copied.
  std::optional<at::Tensor> mask;
  if (const at::Tensor& visible = options.visible; visible.defined()) {
    const bool repeats = group > 1 && visible.size(1) > 1;
    mask = (repeats ? visible.repeat({1, group, 1}) : visible).unsqueeze(1);
  }
  return at::scaled_dot_product_attention(
             queries.unflatten(1, {-1, group}).flatten(2, 3), keys, values,
             mask, options.dropout, /*is_causal=*/false, options.scale)
      .unflatten(2, {group, -1})
      .permute({0, 3, 1, 2, 4})
      .flatten(2);
}

bool ShapesAgree(const at::Tensor& queries, const at::Tensor& keys,
                 const at::Tensor& values, const at::Tensor& visible) {
  return keys.sizes() == values.sizes() && keys.size(0) == queries.size(0) &&
         keys.size(3) == queries.size(3) &&
         queries.size(1) % keys.size(1) == 0 &&
         (!visible.defined() ||
          (visible.dim() == 3 && visible.size(2) == keys.size(2) &&
           at::is_expandable_to(
               visible.sizes(),
               {queries.size(0), queries.size(2), keys.size(2)})));
}

}  // namespace

at::Tensor Attend(const at::Tensor& queries, const at::Tensor& keys,
                  const at::Tensor& values, const AttentionOptions& options) {
  if (!RoutinesTake({queries, keys, values}) || options.dropout >= 1 ||
      queries.size(2) < kFewestQueries ||
      !ShapesAgree(queries, keys, values, options.visible))
    return AttendByLibTorch(queries, keys, values, options);
  return AttentionFunction::apply(WithContiguousRows(queries),
                                  WithContiguousRows(keys),
                                  WithContiguousRows(values), options);
}

}  // namespace vla::kernels
