#include "worker/models/lingbot/statistics.h"

#include <algorithm>
#include <string>
#include <vector>

#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/models/needs.h"
#include "worker/models/normalizer.h"
#include "worker/models/qwen/config.h"

namespace vla::lingbot {
namespace {

using hf::Json;
using hf::Member;
using Numbers = std::vector<double>;

constexpr int64_t kMaxFileBytes = 2 << 20;
// Upstream adds it to every divisor.
constexpr double kEpsilon = 1e-6;

// RoboTwin's vectors are an arm and its gripper, twice. Its files have the arms
// under one key and the grippers under another.
constexpr int kRoboTwinWidth = 14;
constexpr int kArmWidth = 6;
constexpr char kArms[] = ".arm.position";
constexpr char kGrippers[] = ".effector.position";

bool IsGripper(int element) { return element % (kArmWidth + 1) == kArmWidth; }

absl::StatusOr<Numbers> ReadList(const Json& all, const std::string& entry,
                                 const char* key, int width,
                                 bool may_be_longer = false) {
  const Json& list = Member(Member(all, entry), key);
  const int64_t size = std::ssize(list);
  if (list.is_array() && (may_be_longer ? size >= width : size == width) &&
      std::ranges::all_of(list, &Json::is_number))
    return list.get<Numbers>();
  return absl::InvalidArgumentError(
      absl::StrCat("norm_stats.", entry, ".", key, ": expected a list of ",
                   Counted(width, "finite number"),
                   "; check the data set's columns, and data.normalization"));
}

absl::StatusOr<Numbers> ReadStatistic(const Json& all,
                                      const v1::Feature& feature,
                                      const char* key) {
  const std::string& name = feature.name();
  const int width = feature.vector().width();
  if (all.contains(name)) return ReadList(all, name, key, width);
  // LIBERO's file has other names, and is padded.
  if (const char* other = name == kAction ? "actions" : "state";
      all.contains(other))
    return ReadList(all, other, key, width, /*may_be_longer=*/true);
  if (!all.contains(name + kArms)) return ReadList(all, name, key, width);
  if (width != kRoboTwinWidth) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it is for RoboTwin's ", kRoboTwinWidth, " elements, but ", name,
        " has ", width, "; remove this key to measure the data"));
  }
  VLA_ASSIGN_OR_RETURN(Numbers joined,
                       ReadList(all, name + kArms, key, 2 * kArmWidth));
  VLA_ASSIGN_OR_RETURN(const Numbers grippers,
                       ReadList(all, name + kGrippers, key, 2));
  joined.insert(joined.begin() + kArmWidth, grippers[0]);
  joined.push_back(grippers[1]);
  return joined;
}

absl::Status Apply(const Json& all, v1::Feature& feature) {
  const v1::Normalization::Mode mode = feature.vector().normalization();
  if (mode == v1::Normalization::IDENTITY) return absl::OkStatus();
  const bool extremes = mode == v1::Normalization::MIN_MAX;
  const bool bounds = extremes || mode == v1::Normalization::QUANTILES;
  const auto ends =
      extremes ? std::pair("min", "max") : std::pair("q01", "q99");
  const auto [first_key, second_key] = bounds ? ends : std::pair("mean", "std");
  VLA_ASSIGN_OR_RETURN(const Numbers first,
                       ReadStatistic(all, feature, first_key));
  VLA_ASSIGN_OR_RETURN(const Numbers second,
                       ReadStatistic(all, feature, second_key));
  v1::Feature::Statistics& own =
      *feature.mutable_vector()->mutable_statistics();
  for (int i = 0; i < feature.vector().width(); ++i) {
    const double low = bounds ? first[i] : first[i] - second[i];
    const double high = bounds ? second[i] : first[i] + second[i];
    if (high < low) {
      return absl::InvalidArgumentError(
          absl::StrCat("element ", i, " of ", feature.name(),
                       " has a negative spread; correct its ", second_key));
    }
    if (high == low) continue;
    // By these two an element counts as constant, which it may be in this data.
    own.set_min(i, extremes ? low : std::min(low, own.min(i)));
    own.set_max(i, extremes ? high + kEpsilon : std::max(high, own.max(i)));
    if (mode == v1::Normalization::QUANTILES) {
      own.set_q01(i, low);
      own.set_q99(i, high + kEpsilon);
    } else if (!bounds) {
      own.set_mean(i, first[i]);
      own.set_std(i, second[i] + kEpsilon);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyStatisticsFile(const fs::path& path, v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxFileBytes));
  VLA_ASSIGN_OR_RETURN(const Json file,
                       WithContext(ParseJsonObject(text), path.string()));
  for (v1::DatasetProfile& dataset : *data.mutable_datasets()) {
    for (v1::Feature& feature : *dataset.mutable_features()) {
      if (!feature.has_vector()) continue;
      VLA_RETURN_IF_ERROR(WithContext(
          Apply(Member(file, "norm_stats"), feature), path.string()));
    }
  }
  return absl::OkStatus();
}

Json StatisticsJson(const v1::DatasetProfile& dataset) {
  Json all = Json::object();
  for (const v1::Feature& feature : dataset.features()) {
    if (!feature.has_vector()) continue;
    const Normalizer normalizer(feature.vector());
    const int width = feature.vector().width();
    for (int i = 0; i < width; ++i) {
      const auto center = normalizer.center()[i].item<double>();
      const auto divisor = normalizer.divisor()[i].item<double>();
      const auto append = [&](Json& entry) {
        entry["mean"].push_back(center);
        entry["std"].push_back(std::max(0.0, divisor - kEpsilon));
        for (const char* key : {"q01", "min"})
          entry[key].push_back(center - divisor);
        for (const char* key : {"q99", "max"})
          entry[key].push_back(center + std::max(-divisor, divisor - kEpsilon));
      };
      append(all[feature.name()]);
      if (width == kRoboTwinWidth)
        append(all[feature.name() + (IsGripper(i) ? kGrippers : kArms)]);
    }
  }
  return {{"norm_stats", all}, {"count", dataset.training_samples()}};
}

}  // namespace vla::lingbot
