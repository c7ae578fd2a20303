#include "worker/train/learner.h"

#include <ATen/core/grad_mode.h>

#include <functional>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/job/schedule.h"
#include "worker/models/adapters.h"
#include "worker/nn/autocast.h"
#include "worker/nn/recomputation.h"
#include "worker/train/losses.h"
#include "worker/train/profiler.h"
#include "worker/train/sharded_parameters.h"
#include "worker/train/whole_parameters.h"

namespace vla {
namespace {

std::unique_ptr<ParameterStore> MakeStore(const v1::TrainSettings& settings,
                                          const Model& model,
                                          const TrainedRates& rates,
                                          const RankGroups& groups) {
  if (settings.sharding() == v1::TrainSettings::NONE)
    return std::make_unique<WholeParameters>(model, rates, groups.all);
  return std::make_unique<ShardedParameters>(model, rates, settings, groups);
}

void AwaitRanks(const Collective::Wait& wait) {
  const TraceLabel label("reduce");
  wait();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Learner>> Learner::Create(
    const v1::TrainSettings& settings, Model& model, const Collective& ranks,
    const std::string& host) {
  VLA_ASSIGN_OR_RETURN(
      const TrainedRates rates,
      ApplyGroups(model, settings.optimizer(),
                  std::bind_front(DefaultGroupOf, std::cref(settings),
                                  std::cref(model))));
  return std::make_unique<Learner>(settings, model, rates,
                                   RankGroups::Form(settings, ranks, host));
}

Learner::Learner(const v1::TrainSettings& settings, Model& model,
                 const TrainedRates& rates, RankGroups groups)
    : model_(model),
      groups_(std::move(groups)),
      bf16_(settings.precision() == v1::TrainSettings::BF16),
      passes_((MicroBatches(settings) + ranks_.size() - 1) / ranks_.size()),
      terms_(model.LossTerms()),
      store_(MakeStore(settings, model, rates, groups_)),
      optimizer_(*store_, settings, groups_.shards) {
  std::vector<double> weights(terms_.size());
  std::ranges::transform(terms_, weights.begin(), &LossTerm::weight);
  term_weights_ = OnDevice(at::tensor(weights));
  counts_ = term_weights_.new_zeros(
      {std::ssize(terms_), model.data().datasets_size()});
  sums_ = at::zeros_like(counts_);
  TakeOverBlocks(settings.recompute_every());
}

Learner::~Learner() {
  for (nn::Block* block : model_.Blocks()) block->SetRunner(nullptr);
}

void Learner::TakeOverBlocks(int recompute_every) {
  for (int number = 0; nn::Block* block : model_.Blocks()) {
    nn::Tensors trained;
    for (const nn::Weight& weight : block->Weights()) {
      if (weight.tensor.requires_grad()) trained.push_back(weight.tensor);
    }
    const bool recomputes =
        recompute_every > 0 && number % recompute_every == 0;
    block->SetRunner([=, this](const nn::Tensors& inputs,
                               const nn::Block::Body& body) {
      if (inferring_) return body(inputs);
      return store_->RunBlock(number, inputs, [&](const nn::Tensors& given) {
        return recomputes ? nn::Recompute(given, trained, body) : body(given);
      });
    });
    ++number;
  }
}

TrainingState Learner::State() const {
  return {store_->TrainedWeights(), store_->frozen(), optimizer_.State(),
          optimizer_.Average()};
}

void Learner::ReplayPasses(std::unique_ptr<WorkRecorder> recorder) {
  replayer_ = std::make_unique<Replayer>(
      std::move(recorder),
      [this](const Batch& batch) { Backward(Forward(batch)); });
}

at::Tensor Learner::OnDevice(const at::Tensor& numbers) const {
  return uploader_.Upload({{"", numbers}}).at("");
}

Batch Learner::Begin(const MicroBatch& micro_batch) const {
  SeedDevice(ranks_.device(), micro_batch.dropout_seed);
  return uploader_.Upload(micro_batch.batch);
}

at::Tensor Learner::Forward(const Batch& batch) const {
  const TraceLabel label("forward");
  const nn::Bf16Autocast autocast(ranks_.device(), bf16_);
  at::Tensor pass_sums = SumByDataset(model_, batch, model_.LossSums(batch));
  sums_.add_(pass_sums.detach());
  return pass_sums;
}

void Learner::Backward(const at::Tensor& pass_sums) const {
  // In a mixture, some samples may reach no parameter that is trained.
  if (!pass_sums.requires_grad()) return;
  const TraceLabel label("backward");
  (pass_sums.sum(1) * term_weights_ / counts_.sum(1).clamp_min(1))
      .sum()
      .backward();
}

void Learner::RunPasses(const std::vector<MicroBatch>& micro_batches,
                        const Collective::Wait& wait_for_counts,
                        PhaseClock& clock) {
  for (const MicroBatch& micro_batch : micro_batches) {
    store_->BeginPass(&micro_batch == &micro_batches.back());
    const at::Tensor pass_sums = Forward(Begin(micro_batch));
    clock.Mark("forward_seconds");
    AwaitRanks(wait_for_counts);
    clock.Mark("reduce_seconds");
    Backward(pass_sums);
    store_->EndPass();
    clock.Mark("backward_seconds");
  }
  // The other ranks may need this one's slices for passes of their own.
  for (auto pass = std::ssize(micro_batches); pass < passes_; ++pass) {
    store_->BeginPass(/*is_last=*/true);
    store_->EndPass();
  }
}

void Learner::ReplayAll(const std::vector<MicroBatch>& micro_batches,
                        const Collective::Wait& wait_for_counts,
                        PhaseClock& clock) {
  store_->BeginFromZero();
  AwaitRanks(wait_for_counts);
  clock.Mark("reduce_seconds");
  for (const MicroBatch& micro_batch : micro_batches) {
    const TraceLabel label("replay");
    // A last pass would start exchanges, which must not be recorded.
    store_->BeginPass(/*is_last=*/false);
    replayer_->Run(Begin(micro_batch));
    store_->EndPass();
  }
  clock.Mark("backward_seconds");
}

absl::Status Learner::Infer(const nn::Module& part,
                            absl::FunctionRef<absl::Status()> body) {
  std::vector<int> numbers;
  const std::vector<nn::Block*> wanted = part.Blocks();
  for (int number = 0; const nn::Block* block : model_.Blocks()) {
    if (std::ranges::count(wanted, block) > 0) numbers.push_back(number);
    ++number;
  }
  return store_->WithWholeBlocks(numbers, [&] {
    inferring_ = true;
    const absl::Cleanup done = [this] { inferring_ = false; };
    const at::NoGradGuard no_gradients;
    const nn::Bf16Autocast autocast(ranks_.device(), bf16_);
    return body();
  });
}

absl::StatusOr<bool> Learner::Explore(std::vector<MicroBatch>& micro_batches) {
  const nn::Module* explorer = model_.explorer();
  if (explorer == nullptr) return false;
  VLA_RETURN_IF_ERROR(Infer(*explorer, [&]() -> absl::Status {
    const TraceLabel label("generation");
    for (MicroBatch& own : micro_batches) {
      VLA_ASSIGN_OR_RETURN(
          TensorMap found,
          model_.Explore(uploader_.Upload(own.batch), own.graders));
      own.batch.merge(found);
    }
    return absl::OkStatus();
  }));
  return true;
}

PendingUpdate Learner::Update(const std::vector<MicroBatch>& micro_batches,
                              double rate_factor, Requests requests,
                              double pace) {
  PhaseClock clock(ranks_.device());
  at::Tensor own_counts = at::zeros(counts_.sizes(), at::kDouble);
  for (const MicroBatch& micro_batch : micro_batches) {
    own_counts += SumByDataset(model_, micro_batch.batch,
                               model_.LossCounts(micro_batch.batch));
  }
  counts_.copy_(OnDevice(own_counts));
  const Collective::Wait wait_for_counts = ranks_.StartSum(counts_);

  store_->BeginUpdate(clock);
  sums_.zero_();
  // So that a rank with no pass to run still reports every phase.
  clock.Mark("forward_seconds");
  clock.Mark("backward_seconds");
  if (replayer_) {
    ReplayAll(micro_batches, wait_for_counts, clock);
  } else {
    RunPasses(micro_batches, wait_for_counts, clock);
  }
  AwaitRanks([&] {
    wait_for_counts();
    store_->EndUpdate();
  });
  std::vector<double> own = {requests.save ? 1.0 : 0.0,
                             requests.stop ? 1.0 : 0.0,
                             requests.writing ? 1.0 : 0.0};
  for (int rank = 0; rank < ranks_.size(); ++rank)
    own.push_back(rank == ranks_.rank() ? pace : 0);
  const at::Tensor shared =
      at::cat({sums_.flatten(), OnDevice(at::tensor(own))});
  const Collective::Wait wait_for_shared = ranks_.StartSum(shared);
  clock.Mark("reduce_seconds");

  const at::Tensor grad_norm = [&] {
    const TraceLabel label("optimizer");
    return optimizer_.Step(rate_factor);
  }();
  clock.Mark("optimizer_seconds");

  AwaitRanks(wait_for_shared);
  const at::Tensor numbers =
      at::cat({counts_.flatten(), shared, grad_norm.unsqueeze(0)});
  at::Tensor on_host =
      HostBufferFor(numbers).copy_(numbers, /*non_blocking=*/true);
  clock.Mark("reduce_seconds");
  return {std::move(clock), std::move(on_host)};
}

UpdateResult Learner::Await(const PendingUpdate& update) const {
  const TraceLabel label("results");
  // On a GPU this is where the host waits, for its own kernels or for peers.
  std::optional<WaitingForPeers> waiting;
  if (ranks_.size() > 1) waiting.emplace();
  UpdateResult result = {.values = update.clock.Wait()};
  const int64_t cells = std::ssize(terms_) * model_.data().datasets_size();
  const at::Tensor tables =
      update.numbers.slice(0, 0, 2 * cells).view({2, std::ssize(terms_), -1});
  result.values.merge(NameLosses(model_, tables[1], tables[0]));
  result.loss = result.values.extract("loss").mapped();
  const auto* number = update.numbers.const_data_ptr<double>() + 2 * cells;
  result.requests.save = *number++ > 0;
  result.requests.stop = *number++ > 0;
  result.requests.writing = *number++ > 0;
  result.paces.assign(number, number + ranks_.size());
  result.grad_norm = number[ranks_.size()];
  return result;
}

}  // namespace vla
