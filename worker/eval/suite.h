// Running one suite on one checkpoint.
#ifndef VLA_WORKER_EVAL_SUITE_H_
#define VLA_WORKER_EVAL_SUITE_H_

#include <cstdint>
#include <functional>
#include <string>

#include "proto/progress.pb.h"
#include "worker/serve/trained_policy.h"

namespace vla {

class ContentCache;

struct EvaluationTask {
  const Checkpoint& checkpoint;
  at::Device device;
  // As it is now, which after `resume --set` is not as the checkpoint has it.
  const v1::Job& job;
  // Resolved.
  const v1::Suite& suite;
  std::string job_id;
  // For media. It exists, and is empty.
  fs::path folder;
  // Of the slot's GPU, if it has one.
  std::string gpu_uuid;
  std::function<void(const std::string&)> warn;
  std::function<void(const std::string&)> log;
  // The host's, if it has one.
  const ContentCache* cache = nullptr;
};

// A result reaches the worker in one datagram.
inline constexpr int kMaxValues = 1000;
inline constexpr int kMaxMedia = 100;

// LibTorch's exceptions pass through.
absl::StatusOr<v1::EvaluationResult> RunSuite(const EvaluationTask& task);

// Each kind of suite, in the file of its name.
absl::StatusOr<v1::EvaluationResult> RunValidation(const EvaluationTask& task);
absl::StatusOr<v1::EvaluationResult> RunRollouts(const EvaluationTask& task);
absl::StatusOr<v1::EvaluationResult> RunChains(const EvaluationTask& task);
absl::StatusOr<v1::EvaluationResult> RunCommand(const EvaluationTask& task);
absl::StatusOr<v1::EvaluationResult> RunRooms(const EvaluationTask& task);

// For the robot of the suite's data set.
absl::StatusOr<TrainedPolicy> LoadPolicy(const EvaluationTask& task);

// If there are `success_rate` and `episodes`, adds the rate's 95% Wilson
// interval as `success_rate_low` and `success_rate_high`.
void AddSuccessInterval(v1::EvaluationResult& result);

}  // namespace vla

#endif  // VLA_WORKER_EVAL_SUITE_H_
