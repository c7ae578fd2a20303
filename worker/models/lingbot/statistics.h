// Upstream's statistics file: {norm_stats: {feature: {q01: [...], ...}}}.
#ifndef VLA_WORKER_MODELS_LINGBOT_STATISTICS_H_
#define VLA_WORKER_MODELS_LINGBOT_STATISTICS_H_

#include "common/base/files.h"
#include "nlohmann/json.hpp"
#include "proto/checkpoint.pb.h"

namespace vla::lingbot {

inline constexpr char kStatisticsFile[] = "norm_stats.json";

// Replaces those statistics of each state and action that its normalisation
// uses. An element that has no spread in the file keeps its measured ones.
absl::Status ApplyStatisticsFile(const fs::path& path, v1::DataProfile& data);

// A file by which upstream's bounds_99_woclip scales as the data set is scaled
// here, whatever the mode. So do its meanstd and minmax.
nlohmann::ordered_json StatisticsJson(const v1::DatasetProfile& dataset);

}  // namespace vla::lingbot

#endif  // VLA_WORKER_MODELS_LINGBOT_STATISTICS_H_
