// How a model is cut into shards.
#ifndef VLA_WORKER_TRAIN_SHARD_LAYOUT_H_
#define VLA_WORKER_TRAIN_SHARD_LAYOUT_H_

#include <cstdint>
#include <vector>

#include "worker/nn/module.h"

namespace vla {

// Tensors that lie end to end in one row, of which each rank owns a slice.
struct ShardedRow {
  struct Member {
    nn::Weight weight;
    int64_t offset;
  };

  std::vector<Member> members;
  // With padding, so that the slices are equal and aligned.
  int64_t size = 0;
};

// Depends only on the model, on what is frozen, and on the number of shards.
struct ShardLayout {
  struct Unit {
    int64_t size() const { return trained.size + frozen.size; }

    ShardedRow trained;
    ShardedRow frozen;
  };

  // Parameters that require a gradient count as trained.
  ShardLayout(const nn::Module& model, int shards);

  // The matrices of each block.
  std::vector<Unit> blocks;
  // Everything else: it is small, or is used throughout a pass.
  Unit rest;
  // Among the blocks, the greatest size() and the greatest trained size.
  int64_t largest_block = 0;
  int64_t largest_trained = 0;
  // No gradient passes through this many leading blocks.
  int frozen_blocks = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_SHARD_LAYOUT_H_
