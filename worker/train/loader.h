#ifndef VLA_WORKER_TRAIN_LOADER_H_
#define VLA_WORKER_TRAIN_LOADER_H_

#include <cstdint>
#include <deque>
#include <future>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "worker/collective/collective.h"
#include "worker/models/sample_source.h"
#include "worker/train/learner.h"
#include "worker/train/plan.h"

namespace vla {

// Prepares this rank's micro-batches ahead of training, on threads whose number
// has no effect on the result. Rank r of n gets numbers r, r + n and so on.
class Loader {
 public:
  // The references outlive the loader.
  Loader(const Plan& plan, const SampleSource& source, const Model& model,
         const Collective& ranks, int64_t first_step,
         const v1::DataSettings& settings);
  ~Loader();

  // Those of the next step. Rethrows what LibTorch threw on a loader's thread.
  absl::StatusOr<std::vector<MicroBatch>> Next();

 private:
  using Task = std::packaged_task<absl::StatusOr<MicroBatch>(SampleReader&)>;

  void RequestAhead();
  absl::StatusOr<MicroBatch> Load(SampleReader& reader, int64_t step,
                                  int number) const;
  void Work();

  const Plan& plan_;
  const SampleSource& source_;
  const Model& model_;
  const v1::Augmentation& augmentation_;
  at::Device device_;
  std::vector<int> own_numbers_;
  size_t lookahead_;

  int64_t next_request_;
  std::deque<std::future<absl::StatusOr<MicroBatch>>> requested_;

  absl::Mutex mutex_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_LOADER_H_
