#include "worker/eval/suite.h"

#include <algorithm>
#include <cmath>

namespace vla {

absl::StatusOr<v1::EvaluationResult> RunSuite(const EvaluationTask& task) {
  switch (task.suite.kind_case()) {
    case v1::Suite::kValidation:
      return RunValidation(task);
    case v1::Suite::kTabletop:
      return RunRollouts(task);
    case v1::Suite::kChains:
      return RunChains(task);
    case v1::Suite::kCommand:
      return RunCommand(task);
    case v1::Suite::kRooms:
      return RunRooms(task);
    case v1::Suite::KIND_NOT_SET:
      break;
  }
  return absl::UnimplementedError(
      "this worker does not know the suite's kind; run the same release "
      "everywhere");
}

absl::StatusOr<TrainedPolicy> LoadPolicy(const EvaluationTask& task) {
  return TrainedPolicy::Load(task.checkpoint, task.device,
                             task.suite.dataset());
}

void AddSuccessInterval(v1::EvaluationResult& result) {
  auto& values = *result.mutable_values();
  // An interval that the suite gave stays.
  if (!values.contains("success_rate") || !values.contains("episodes") ||
      values["episodes"] < 1 || values.contains("success_rate_low") ||
      values.contains("success_rate_high"))
    return;
  constexpr double kZ = 1.959963984540054;
  const double rate = values["success_rate"];
  const double episodes = values["episodes"];
  const double prior = kZ * kZ / episodes;
  const double middle = (rate + prior / 2) / (1 + prior);
  const double half =
      kZ * std::sqrt((rate * (1 - rate) + prior / 4) / episodes) / (1 + prior);
  // Rounding must not leave the rate out.
  values.insert(
      {"success_rate_low", std::min(std::max(middle - half, 0.0), rate)});
  values.insert(
      {"success_rate_high", std::max(std::min(middle + half, 1.0), rate)});
}

}  // namespace vla
