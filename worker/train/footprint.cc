#include "worker/train/footprint.h"

#include "worker/train/shard_layout.h"

namespace vla {
namespace {

constexpr int64_t kFloat = 4;

// Adam's two moments, and any moving average.
int64_t OptimizerBytes(const v1::TrainSettings& settings) {
  return (settings.has_ema() ? 3 : 2) * kFloat;
}

}  // namespace

ParameterCounts CountParameters(const nn::Module& model) {
  ParameterCounts counts;
  for (const nn::Weight& weight : model.Weights()) {
    int64_t& untrained = weight.is_parameter ? counts.frozen : counts.buffers;
    (weight.tensor.requires_grad() ? counts.trained : untrained) +=
        weight.tensor.numel();
  }
  return counts;
}

int64_t CheckpointBytes(const ParameterCounts& counts,
                        const v1::TrainSettings& settings) {
  return counts.trained * (kFloat + OptimizerBytes(settings));
}

Footprint FootprintOf(const nn::Module& model,
                      const v1::TrainSettings& settings, int shards) {
  const ParameterCounts counts = CountParameters(model);
  const int64_t saved = CheckpointBytes(counts, settings);
  if (settings.sharding() == v1::TrainSettings::NONE)
    return {saved + kFloat * (counts.trained + counts.frozen + counts.buffers),
            saved};

  const ShardLayout layout(model, shards);
  int64_t blocks = 0;
  int64_t trained = layout.rest.trained.size;
  for (const ShardLayout::Unit& block : layout.blocks) {
    blocks += block.size();
    trained += block.trained.size;
  }
  const bool full = settings.sharding() == v1::TrainSettings::FULL;
  const bool bf16 = settings.precision() == v1::TrainSettings::BF16;
  const int64_t working =
      kFloat * layout.rest.size() +
      (bf16 ? 2 : kFloat) * (full ? 2 * layout.largest_block : blocks);
  const int64_t masters = full || bf16 ? kFloat * blocks / shards : 0;
  const int64_t unsummed =
      kFloat * (layout.rest.trained.size + 2 * layout.largest_trained);
  return {working + masters + unsummed +
              (kFloat + OptimizerBytes(settings)) * trained / shards,
          saved / shards};
}

}  // namespace vla
