#ifndef VLA_WORKER_DATA_EPISODE_CHOICE_H_
#define VLA_WORKER_DATA_EPISODE_CHOICE_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "common/job/datasets.h"

namespace vla {

// A job's `episodes` and `exclude_episodes` for one data set.
class EpisodeChoice {
 public:
  // REQUIRES: `settings` is valid.
  explicit EpisodeChoice(const v1::DatasetSettings& settings);

  // Asked of each episode that the data set has.
  bool Wants(int64_t episode);
  // Then refuses a choice of none, and a range that names no episode.
  absl::Status Check(const std::string& key) const;

 private:
  std::vector<EpisodeRange> included_;
  std::vector<EpisodeRange> excluded_;
  std::set<int64_t> seen_;
  bool wanted_any_ = false;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_EPISODE_CHOICE_H_
