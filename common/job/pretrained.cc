#include "common/job/pretrained.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace vla {

JobReference::JobReference(const std::string& text) : job(text) {
  const size_t at = text.rfind('@');
  if (at == std::string::npos) return;
  const std::string choice = text.substr(at + 1);
  if (absl::EqualsIgnoreCase(choice, "latest")) {
    checkpoint.set_latest(true);
  } else if (absl::EqualsIgnoreCase(choice, "best")) {
    checkpoint.set_best(true);
  } else if (int64_t step = 0; absl::SimpleAtoi(choice, &step)) {
    checkpoint.set_step(step);
  } else {
    return;
  }
  job.resize(at);
}

void CheckPretrained(const v1::Job& job, std::vector<Problem>& problems) {
  bool keeps_statistics = false;
  for (int i = 0; i < job.pretrained_size(); ++i) {
    const v1::Pretrained& entry = job.pretrained(i);
    const std::string key = absl::StrCat("pretrained.", i);
    if (entry.has_path() == entry.has_job()) {
      problems.push_back({key, entry.has_path()
                                   ? "has both path and job; remove one"
                                   : "has no source; add path or job"});
    }
    if (entry.keep_statistics() && keeps_statistics) {
      problems.push_back({key + ".keep_statistics",
                          "is set for an earlier entry too; choose one"});
    }
    keeps_statistics |= entry.keep_statistics();
    for (int j = 0; j < entry.rename_size(); ++j) {
      const v1::Pretrained::Rename& rename = entry.rename(j);
      if (std::ranges::count(rename.to(), '*') >
          std::ranges::count(rename.from(), '*')) {
        problems.push_back(
            {absl::StrCat(key, ".rename.", j, ".to"),
             "has more * than `from`, whose matches they stand for"});
      }
    }
  }
}

}  // namespace vla
