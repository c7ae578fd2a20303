// What a job's `data.datasets` mean, beyond their keys' own rules.
#ifndef VLA_COMMON_JOB_DATASETS_H_
#define VLA_COMMON_JOB_DATASETS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/job/schema.h"
#include "proto/job.pb.h"

namespace vla {

// Gives every data set a name of its own, and a robot. Idempotent.
void CompleteDatasets(v1::Job& job);

// REQUIRES: `job` has its defaults, and keeps the rules of its keys.
void CheckDatasets(const v1::Job& job, std::vector<Problem>& problems);

// As opposed to a robot's episodes. Rooms count as conversations.
bool HoldsConversations(const v1::DatasetSettings& dataset);

// "data.datasets.2".
std::string DatasetKey(int position);

// With both ends.
struct EpisodeRange {
  int64_t first;
  int64_t last;
};
// From entries such as "7" and "10-19". The result is sorted, and its ranges
// do not overlap.
absl::StatusOr<std::vector<EpisodeRange>> ParseEpisodeRanges(
    const google::protobuf::RepeatedPtrField<std::string>& entries);
bool Contains(const std::vector<EpisodeRange>& ranges, int64_t episode);

}  // namespace vla

#endif  // VLA_COMMON_JOB_DATASETS_H_
