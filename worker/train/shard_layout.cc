#include "worker/train/shard_layout.h"

#include <algorithm>
#include <map>

#include "worker/train/parameter_store.h"

namespace vla {

ShardLayout::ShardLayout(const nn::Module& model, int shards) {
  std::map<const nn::Block*, int> numbers;
  for (const nn::Block* block : model.Blocks()) {
    numbers[block] = static_cast<int>(blocks.size());
    blocks.emplace_back();
  }
  bool frozen_so_far = true;
  for (const nn::Weight& weight : model.Weights()) {
    const at::Tensor& tensor = weight.tensor;
    const bool is_matrix = weight.is_parameter && tensor.dim() >= 2;
    Unit& unit =
        weight.block && is_matrix ? blocks[numbers.at(weight.block)] : rest;
    ShardedRow& row = tensor.requires_grad() ? unit.trained : unit.frozen;
    row.members.push_back({weight, row.size});
    row.size += RoundUp(tensor.numel(), ParameterStore::kAlignment);
    frozen_so_far &= !tensor.requires_grad();
    if (weight.block && frozen_so_far)
      frozen_blocks = numbers.at(weight.block) + 1;
    if (weight.block && tensor.requires_grad())
      frozen_blocks = std::min(frozen_blocks, numbers.at(weight.block));
  }
  const auto pad = [&](Unit& unit) {
    for (ShardedRow* row : {&unit.trained, &unit.frozen})
      row->size = RoundUp(row->size, shards * ParameterStore::kAlignment);
  };
  pad(rest);
  for (Unit& block : blocks) {
    pad(block);
    largest_block = std::max(largest_block, block.size());
    largest_trained = std::max(largest_trained, block.trained.size);
  }
}

}  // namespace vla
