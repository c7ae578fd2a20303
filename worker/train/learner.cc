#include "worker/train/learner.h"

#include <functional>
#include <optional>
#include <utility>

#include "worker/nn/autocast.h"
#include "worker/train/losses.h"

namespace vla {

absl::StatusOr<std::unique_ptr<Learner>> Learner::Create(
    const v1::TrainSettings& settings, Model& model, const Collective& ranks) {
  model.Allocate(ranks.device());
  VLA_ASSIGN_OR_RETURN(
      FlatParameters parameters,
      FlatParameters::Adopt(model, settings.optimizer(),
                            std::bind_front(&Model::GroupOf, &model)));
  return std::make_unique<Learner>(settings, model, ranks,
                                   std::move(parameters));
}

Learner::Learner(const v1::TrainSettings& settings, Model& model,
                 const Collective& ranks, FlatParameters parameters)
    : model_(model),
      ranks_(ranks),
      bf16_(settings.precision() == v1::TrainSettings::BF16),
      terms_(model.LossTerms()),
      parameters_(std::move(parameters)),
      reducer_(parameters_, ranks),
      optimizer_(parameters_, reducer_.gradients(), settings.optimizer()) {
  std::vector<double> weights(terms_.size());
  std::ranges::transform(terms_, weights.begin(), &LossTerm::weight);
  term_weights_ = OnDevice(weights);
}

at::Tensor Learner::OnDevice(const std::vector<double>& numbers) const {
  return at::tensor(numbers).to(ranks_.device(), /*non_blocking=*/true);
}

at::Tensor Learner::Forward(const MicroBatch& micro_batch) const {
  SeedDevice(ranks_.device(), micro_batch.dropout_seed);
  const Batch batch = ToDevice(micro_batch.batch, ranks_.device());
  const nn::Bf16Autocast autocast(ranks_.device(), bf16_);
  return SumByDataset(model_, batch, model_.LossSums(batch));
}

PendingUpdate Learner::Update(const std::vector<MicroBatch>& micro_batches,
                              double rate_factor, Requests requests,
                              double pace) {
  PhaseClock clock(ranks_.device());
  at::Tensor own_counts = at::zeros(
      {std::ssize(terms_), model_.data().datasets_size()}, at::kDouble);
  for (const MicroBatch& micro_batch : micro_batches) {
    own_counts += SumByDataset(model_, micro_batch.batch,
                               model_.LossCounts(micro_batch.batch));
  }
  const at::Tensor counts =
      own_counts.to(ranks_.device(), /*non_blocking=*/true);
  const Collective::Wait wait_for_counts = ranks_.StartSum(counts);

  reducer_.BeginUpdate();
  at::Tensor sums = at::zeros_like(counts);
  // So that a rank with no pass to run still reports every phase.
  clock.Mark("forward_seconds");
  clock.Mark("backward_seconds");
  for (const MicroBatch& micro_batch : micro_batches) {
    const at::Tensor pass_sums = Forward(micro_batch);
    sums += pass_sums.detach();
    clock.Mark("forward_seconds");
    wait_for_counts();
    clock.Mark("reduce_seconds");
    if (&micro_batch == &micro_batches.back()) reducer_.BeginLastPass();
    // In a mixture, some samples may reach no parameter that is trained.
    if (pass_sums.requires_grad()) {
      (pass_sums.sum(1) * term_weights_ / counts.sum(1).clamp_min(1))
          .sum()
          .backward();
    }
    clock.Mark("backward_seconds");
  }

  wait_for_counts();
  reducer_.Finish();
  std::vector<double> paces(ranks_.size());
  paces[ranks_.rank()] = pace;
  const at::Tensor shared =
      at::cat({sums.flatten(),
               OnDevice({requests.save ? 1.0 : 0.0, requests.stop ? 1.0 : 0.0}),
               OnDevice(paces)});
  const Collective::Wait wait_for_shared = ranks_.StartSum(shared);
  clock.Mark("reduce_seconds");

  const at::Tensor grad_norm = optimizer_.Step(rate_factor);
  clock.Mark("optimizer_seconds");

  wait_for_shared();
  const at::Tensor numbers =
      at::cat({counts.flatten(), shared, grad_norm.unsqueeze(0)});
  at::Tensor on_host =
      HostBufferFor(numbers).copy_(numbers, /*non_blocking=*/true);
  clock.Mark("reduce_seconds");
  return {std::move(clock), std::move(on_host)};
}

UpdateResult Learner::Await(const PendingUpdate& update) const {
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
  result.paces.assign(number, number + ranks_.size());
  result.grad_norm = number[ranks_.size()];
  return result;
}

}  // namespace vla
