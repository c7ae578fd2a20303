#ifndef VLA_WORKER_MODELS_LACKING_DATA_H_
#define VLA_WORKER_MODELS_LACKING_DATA_H_

#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "worker/models/needs.h"

namespace vla {

// The error of a Family::Needs() that does not find `what`.
inline absl::Status Lacks(std::string_view family, std::string_view what,
                          const v1::DataProfile& offered) {
  std::vector<std::string> names;
  for (const v1::Feature& feature : offered.features())
    names.push_back(feature.name());
  return absl::FailedPreconditionError(absl::StrCat(
      family, " needs ", what, ", but the data has only [",
      absl::StrJoin(names, ", "),
      "]. Choose them with data.datasets.N.columns; `vlactl init` shows how."));
}

// The offsets from 0 to count - 1.
inline std::vector<int> FirstRows(int count) {
  std::vector<int> offsets(count);
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}

// Adds the instruction, if the data has one.
inline void NeedTask(const v1::DataProfile& offered, DataNeeds& needs) {
  const v1::Feature* task = FindFeature(offered, kTask);
  if (task && task->has_text()) needs.windows.push_back({kTask});
}

// `needs` with the window of actions, which the data must have.
inline absl::StatusOr<DataNeeds> WithActions(std::string_view family,
                                             const v1::DataProfile& offered,
                                             Window actions, DataNeeds needs) {
  const v1::Feature* action = FindFeature(offered, kAction);
  if (action == nullptr || !action->has_vector())
    return Lacks(family, "a column named action", offered);
  needs.windows.push_back(std::move(actions));
  return needs;
}

}  // namespace vla

#endif  // VLA_WORKER_MODELS_LACKING_DATA_H_
