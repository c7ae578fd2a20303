#ifndef VLA_WORKER_TRAIN_SHARDED_PARAMETERS_H_
#define VLA_WORKER_TRAIN_SHARDED_PARAMETERS_H_

#include <array>
#include <vector>

#include "worker/train/parameter_store.h"
#include "worker/train/rank_groups.h"
#include "worker/train/shard_layout.h"

namespace vla {

// Each rank owns a slice of the fp32 weights and of the summed gradients. The
// model computes with working copies, which are gathered from the slices.
//
// Every pass visits the same stops: the blocks in their order, and then back.
// A rank that skips a block, or has no pass to run, still makes the exchanges
// of each stop that it goes by. So all ranks start the same collectives in the
// same order, whatever their batches are, and never have to negotiate.
class ShardedParameters final : public ParameterStore {
 public:
  // Gives the model new, unfilled memory.
  ShardedParameters(const nn::Module& model, const TrainedRates& rates,
                    const v1::TrainSettings& settings, RankGroups ranks);

  void BeginUpdate(PhaseClock& clock) override;
  void BeginPass(bool is_last) override;
  nn::Tensors RunBlock(int number, const nn::Tensors& inputs,
                       const nn::Block::Body& body) override;
  void EndPass() override;
  void EndUpdate() override;
  absl::Status WithWholeBlocks(std::span<const int> numbers,
                               absl::FunctionRef<absl::Status()> body) override;

 private:
  // Each tensor is undefined if the row is empty.
  struct Row {
    at::Tensor working;
    // It is a part of `working` where that is fp32 and is kept.
    at::Tensor own;
    ShardedRow layout = {};
  };
  struct Unit {
    Row trained;
    Row frozen;
    // What this rank has computed for all of `trained`.
    at::Tensor gradients;
    // In gradients().
    at::Tensor own_gradients;
    std::vector<Collective::Wait> gathering;
  };
  // Gradients that are on their way to their owners.
  struct Delivery {
    Collective::Wait wait;
    at::Tensor received;
    at::Tensor total;
  };

  // `number` is the block's, or -1. Advances `offset` through gradients().
  Unit Adopt(const ShardLayout::Unit& layout, int number,
             const at::Tensor& working, const at::Tensor& gradients,
             const TrainedRates& rates, int64_t& offset);
  Row AdoptRow(const ShardedRow& layout, const at::Tensor& working,
               bool kept) const;

  int BlockAt(int stop) const;
  int BackwardStop(int block) const;
  void GoTo(int stop);
  void Arrive();
  void Leave();

  void StartGather(Unit& unit, bool with_frozen) const;
  void AwaitGather(Unit& unit);
  void StartDelivery(const Unit& unit, Delivery& delivery) const;
  void AwaitDelivery(Delivery& delivery);
  void Await(const Collective::Wait& wait);

  RankGroups ranks_;
  // Else the blocks take turns in two buffers.
  bool keeps_blocks_;
  Unit rest_;
  std::vector<Unit> blocks_;
  // For the even and the odd blocks.
  std::array<Delivery, 2> deliveries_;
  // The last block has one stop, for both directions.
  int stops_ = 0;
  int stop_ = -1;
  bool gathered_frozen_ = false;
  PhaseClock* clock_ = nullptr;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_SHARDED_PARAMETERS_H_
