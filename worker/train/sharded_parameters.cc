#include "worker/train/sharded_parameters.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace vla {
namespace {

constexpr char kBrokenOrder[] =
    "this model does not run its blocks in their order, so it cannot be "
    "sharded";

at::Tensor PartOf(const at::Tensor& row, const ShardedRow::Member& member) {
  const at::Tensor& tensor = member.weight.tensor;
  return row.narrow(0, member.offset, tensor.numel()).view(tensor.sizes());
}

// Has the model compute with `row`.
void Bind(const ShardedRow& layout, const at::Tensor& row) {
  for (const ShardedRow::Member& member : layout.members)
    member.weight.tensor.set_data(PartOf(row, member));
}

// What lies of the member in `own`, which is the row's slice number `rank`.
TensorSlice SliceOf(const ShardedRow::Member& member, const at::Tensor& own,
                    int rank) {
  const at::Tensor& tensor = member.weight.tensor;
  const int64_t start = member.offset - rank * own.numel();
  const auto inside = [&](int64_t place) {
    return std::clamp<int64_t>(place, 0, own.numel());
  };
  return {tensor.sizes().vec(), std::clamp<int64_t>(-start, 0, tensor.numel()),
          own.slice(0, inside(start), inside(start + tensor.numel()))};
}

}  // namespace

ShardedParameters::ShardedParameters(const nn::Module& model,
                                     const TrainedRates& rates,
                                     const v1::TrainSettings& settings,
                                     RankGroups ranks)
    : ranks_(std::move(ranks)),
      keeps_blocks_(settings.sharding() != v1::TrainSettings::FULL) {
  const ShardLayout layout(model, ranks_.shards.size());
  const auto row = [&](int64_t size, at::ScalarType type = at::kFloat) {
    return at::zeros({size}, at::device(ranks_.all.device()).dtype(type));
  };
  // Autocast would round them at every use, and keep the result for backward.
  const at::ScalarType matrices =
      settings.precision() == v1::TrainSettings::BF16 ? at::kBFloat16
                                                      : at::kFloat;
  int64_t trained = layout.rest.trained.size;
  for (const ShardLayout::Unit& block : layout.blocks)
    trained += block.trained.size;
  gradients_ = row(RoundUp(trained / ranks_.shards.size(), kRowSize));

  int64_t offset = 0;
  rest_ = Adopt(layout.rest, -1, row(layout.rest.size()),
                row(layout.rest.trained.size), rates, offset);
  const int64_t shared = keeps_blocks_ ? 0 : layout.largest_block;
  const std::array working = {row(shared, matrices), row(shared, matrices)};
  const std::array gradients = {row(layout.largest_trained),
                                row(layout.largest_trained)};
  for (int i = 0; const ShardLayout::Unit& block : layout.blocks) {
    blocks_.push_back(Adopt(
        block, i, keeps_blocks_ ? row(block.size(), matrices) : working[i % 2],
        gradients[i % 2], rates, offset));
    ++i;
  }
  const auto count = static_cast<int>(blocks_.size());
  stops_ = count + std::max(count - 1 - layout.frozen_blocks, 0);
}

ShardedParameters::Row ShardedParameters::AdoptRow(const ShardedRow& layout,
                                                   const at::Tensor& working,
                                                   bool kept) const {
  if (layout.size == 0) return {};
  Bind(layout, working);
  const at::Tensor own = ranks_.shards.OwnSlice(working);
  return {working,
          kept && own.scalar_type() == at::kFloat
              ? own
              : at::zeros_like(own, at::kFloat),
          layout};
}

ShardedParameters::Unit ShardedParameters::Adopt(
    const ShardLayout::Unit& layout, int number, const at::Tensor& working,
    const at::Tensor& gradients, const TrainedRates& rates, int64_t& offset) {
  const bool kept = keeps_blocks_ || number < 0;
  const int rank = ranks_.shards.rank();
  const int64_t size = layout.trained.size;
  Unit unit;
  unit.trained = AdoptRow(layout.trained, working.narrow(0, 0, size), kept);
  unit.frozen = AdoptRow(layout.frozen,
                         working.narrow(0, size, layout.frozen.size), kept);
  for (const ShardedRow::Member& member : layout.frozen.members)
    frozen_[member.weight.name] = SliceOf(member, unit.frozen.own, rank);
  if (size == 0) return unit;

  const at::Tensor& own = unit.trained.own;
  unit.gradients = gradients.narrow(0, 0, size);
  unit.own_gradients = gradients_.narrow(0, offset, own.numel());
  for (const ShardedRow::Member& member : layout.trained.members) {
    const std::string& name = member.weight.name;
    const TensorSlice slice = SliceOf(member, own, rank);
    trained_.push_back(
        {name, slice,
         offset + slice.values.storage_offset() - own.storage_offset(),
         rates.at(name)});
    OnGradient(member.weight.tensor, [this, number,
                                      sum = PartOf(unit.gradients, member)](
                                         const at::Tensor& gradient) {
      TORCH_CHECK(number < 0 || stop_ == BackwardStop(number), kBrokenOrder);
      sum.add_(gradient);
    });
  }
  offset += own.numel();
  return unit;
}

void ShardedParameters::BeginUpdate(PhaseClock& clock) {
  clock_ = &clock;
  const bool with_frozen = !std::exchange(gathered_frozen_, true);
  StartGather(rest_, with_frozen);
  // The later ones arrive while the first are running.
  if (keeps_blocks_) {
    for (Unit& block : blocks_) StartGather(block, with_frozen);
  }
  gradients_.zero_();
  if (rest_.gradients.defined()) rest_.gradients.zero_();
}

void ShardedParameters::BeginPass(bool /*is_last*/) {
  stop_ = -1;
  if (!keeps_blocks_ && stops_ > 0)
    StartGather(blocks_[0], /*with_frozen=*/true);
  AwaitGather(rest_);
}

nn::Tensors ShardedParameters::RunBlock(int number, const nn::Tensors& inputs,
                                        const nn::Block::Body& body) {
  GoTo(number);
  nn::Tensors outputs = body(inputs);
  // Autograd runs the newest node first, so it leaves a block before it enters
  // the one before, and enters that through one of its outputs.
  for (const at::Tensor& output : outputs) {
    const auto is_output = [&](const at::Tensor& input) {
      return input.is_same(output);
    };
    if (!output.defined() || !output.grad_fn() ||
        std::ranges::any_of(inputs, is_output))
      continue;
    TORCH_CHECK(BackwardStop(number) < stops_, kBrokenOrder);
    output.register_hook(
        [this, number](const at::Tensor&) { GoTo(BackwardStop(number)); });
  }
  return outputs;
}

void ShardedParameters::EndPass() { GoTo(stops_); }

void ShardedParameters::EndUpdate() {
  Delivery last;
  StartDelivery(rest_, last);
  for (Delivery& delivery : deliveries_) AwaitDelivery(delivery);
  AwaitDelivery(last);
  ranks_.replicas.StartSum(gradients_)();
}

absl::Status ShardedParameters::WithWholeBlocks(
    std::span<const int> numbers, absl::FunctionRef<absl::Status()> body) {
  // Blocks that take turns in two buffers get memory of their own for a while.
  std::vector<Unit> whole = {rest_};
  StartGather(whole.back(), !gathered_frozen_);
  for (const int number : numbers) {
    Unit& unit = whole.emplace_back(blocks_[number]);
    for (Row* row : {&unit.trained, &unit.frozen}) {
      if (keeps_blocks_ || !row->own.defined()) continue;
      row->working = at::empty_like(row->working);
      Bind(row->layout, row->working);
    }
    StartGather(unit, !keeps_blocks_ || !gathered_frozen_);
  }
  for (const Unit& unit : whole) {
    for (const Collective::Wait& wait : unit.gathering) wait();
  }
  const absl::Cleanup restore = [&] {
    for (const Unit& unit : blocks_) {
      for (const Row* row : {&unit.trained, &unit.frozen})
        Bind(row->layout, row->working);
    }
  };
  return body();
}

int ShardedParameters::BackwardStop(int block) const {
  return 2 * static_cast<int>(blocks_.size()) - 2 - block;
}

int ShardedParameters::BlockAt(int stop) const {
  return std::min(stop, BackwardStop(stop));
}

void ShardedParameters::GoTo(int stop) {
  TORCH_CHECK(stop >= stop_, kBrokenOrder);
  while (stop_ < stop) {
    if (stop_ >= 0) Leave();
    if (++stop_ < stops_) Arrive();
  }
}

void ShardedParameters::Arrive() {
  const int number = BlockAt(stop_);
  // At the turn, the block before is still in its buffer.
  const bool turns = number + 1 == std::ssize(blocks_);
  if (!keeps_blocks_ && !turns && stop_ + 1 < stops_)
    StartGather(blocks_[BlockAt(stop_ + 1)], /*with_frozen=*/true);
  Unit& block = blocks_[number];
  AwaitGather(block);
  if (stop_ == BackwardStop(number) && block.gradients.defined()) {
    AwaitDelivery(deliveries_[number % 2]);
    block.gradients.zero_();
  }
}

void ShardedParameters::Leave() {
  const int number = BlockAt(stop_);
  if (stop_ == BackwardStop(number))
    StartDelivery(blocks_[number], deliveries_[number % 2]);
}

void ShardedParameters::StartGather(Unit& unit, bool with_frozen) const {
  for (const Row* row : {&unit.trained, &unit.frozen}) {
    if (!row->own.defined() || (row == &unit.frozen && !with_frozen)) continue;
    if (!row->own.is_alias_of(row->working))
      ranks_.shards.OwnSlice(row->working).copy_(row->own);
    unit.gathering.push_back(ranks_.shards.StartGather(row->working));
  }
}

void ShardedParameters::AwaitGather(Unit& unit) {
  for (const Collective::Wait& wait : std::exchange(unit.gathering, {}))
    Await(wait);
}

void ShardedParameters::StartDelivery(const Unit& unit,
                                      Delivery& delivery) const {
  if (!unit.gradients.defined()) return;
  delivery = {ranks_.shards.StartSumSlices(unit.gradients),
              ranks_.shards.OwnSlice(unit.gradients), unit.own_gradients};
}

void ShardedParameters::AwaitDelivery(Delivery& delivery) {
  if (!delivery.wait) return;
  Await(std::exchange(delivery.wait, nullptr));
  delivery.total.add_(delivery.received);
}

void ShardedParameters::Await(const Collective::Wait& wait) {
  clock_->Interrupt();
  wait();
  clock_->Resume("reduce_seconds");
}

}  // namespace vla
