#ifndef VLA_WORKER_MODELS_LACKING_DATA_H_
#define VLA_WORKER_MODELS_LACKING_DATA_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/checkpoint.pb.h"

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

}  // namespace vla

#endif  // VLA_WORKER_MODELS_LACKING_DATA_H_
