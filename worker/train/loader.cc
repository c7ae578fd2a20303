#include "worker/train/loader.h"

#include <algorithm>
#include <utility>

#include "worker/train/augmentation.h"

namespace vla {

Loader::Loader(const Plan& plan, const SampleSource& source, const Model& model,
               const Collective& ranks, int64_t first_step,
               const v1::DataSettings& settings)
    : plan_(plan),
      source_(source),
      model_(model),
      augmentation_(settings.augmentation()),
      device_(ranks.device()),
      next_request_(first_step) {
  for (int number = ranks.rank(); number < plan.micro_batches();
       number += ranks.size()) {
    own_numbers_.push_back(number);
  }
  const int threads = settings.loader_threads();
  // A whole step, and enough to keep every thread busy.
  lookahead_ = std::max(own_numbers_.size(), size_t{2} * threads);
  if (own_numbers_.empty()) return;
  RequestAhead();
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

Loader::~Loader() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

void Loader::RequestAhead() {
  const absl::MutexLock lock(mutex_);
  for (; requested_.size() < lookahead_ && next_request_ <= plan_.total_steps();
       ++next_request_) {
    for (const int number : own_numbers_) {
      Task task([this, step = next_request_, number](SampleReader& reader) {
        return Load(reader, step, number);
      });
      requested_.push_back(task.get_future());
      tasks_.push_back(std::move(task));
    }
  }
}

absl::StatusOr<std::vector<MicroBatch>> Loader::Next() {
  std::vector<MicroBatch> micro_batches(own_numbers_.size());
  for (MicroBatch& micro_batch : micro_batches) {
    VLA_ASSIGN_OR_RETURN(micro_batch, requested_.front().get());
    requested_.pop_front();
    RequestAhead();
  }
  return micro_batches;
}

absl::StatusOr<MicroBatch> Loader::Load(SampleReader& reader, int64_t step,
                                        int number) const {
  const MicroBatchPlan plan = plan_.MicroBatch(step, number);
  VLA_ASSIGN_OR_RETURN(Samples samples, reader.Read(plan.samples));
  Augment(augmentation_, plan.seeds, samples);
  VLA_ASSIGN_OR_RETURN(std::vector<Grader> graders,
                       model_.Pose(samples, plan.seeds));
  Batch batch = model_.Prepare(std::move(samples), plan.seeds);
  // Page-locked memory lets a copy to the GPU overlap its work.
  if (device_.is_cuda()) {
    for (auto& [key, tensor] : batch) tensor = tensor.pin_memory();
  }
  return MicroBatch{std::move(batch), plan.dropout_seed,
                    std::ssize(plan.samples), std::move(graders)};
}

void Loader::Work() {
  const c10::DeviceGuard on_device(device_);
  const std::unique_ptr<SampleReader> reader = source_.NewReader();
  const auto has_work = [this] {
    mutex_.AssertReaderHeld();
    return stopping_ || !tasks_.empty();
  };
  while (true) {
    Task task;
    {
      const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
      if (stopping_) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    task(*reader);
  }
}

}  // namespace vla
