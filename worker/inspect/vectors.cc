// Measuring a data set's vectors, and what in them spoils training.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "worker/data/statistics.h"
#include "worker/inspect/checks.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

constexpr int kMaxWidth = 4096;
// After normalisation, where ordinary values are within a few units of 0.
constexpr double kFarOut = 15;

bool IsReadByDefault(const Dataset& dataset, const std::string& name) {
  return name == kAction || name == kState || name == kEnvironmentState ||
         std::ranges::count(dataset.aliases(), name, &Alias::feature) > 0;
}

// As opposed to rewards and flags, which are rightly constant or rare.
bool MayBeRead(const Dataset& dataset, const std::string& name) {
  return IsReadByDefault(dataset, name) || name.starts_with("action") ||
         name.starts_with("observation") || name.starts_with("state");
}

// "episode 3, frame 7": the first that has that value.
std::string PlaceOf(const MeasuredVector& vector, int element, double value) {
  const Column& column = vector.column;
  for (const Episode& episode : vector.whole) {
    for (int64_t i = 0; i < episode.length; ++i) {
      if (column.values[(episode.first_row + i) * column.width + element] ==
          value)
        return absl::StrCat("episode ", episode.index, ", frame ", i);
    }
  }
  return "";
}

void CheckOutliers(const v1::Feature& feature, const MeasuredVector& vector,
                   int i, Findings& findings) {
  const v1::Feature::Statistics& all = vector.statistics;
  const double farthest = all.max(i) - all.mean(i) > all.mean(i) - all.min(i)
                              ? all.max(i)
                              : all.min(i);
  const double by_deviation = std::abs(farthest - all.mean(i)) / all.std(i);
  const double usual = all.q99(i) - all.q01(i);
  const double by_quantiles =
      usual > 0 ? std::abs(2 * (farthest - all.q01(i)) / usual - 1) : 0;
  if (usual > 0 && std::max(by_deviation, by_quantiles) < kFarOut) return;
  const auto& names = feature.vector().names();
  const std::string element =
      absl::StrCat("dimension ", i, names.empty() ? "" : " (" + names[i] + ")");
  findings.Warn(
      "outlier in " + feature.name(), element,
      absl::StrFormat(
          "%s of %s is nearly constant, with outliers: 98%% of it is within "
          "%.3g to %.3g, but %s has %.3g, which is %.0f times the usual spread "
          "once normalised. Leave out the dimension or the episode, or "
          "normalise by min_max",
          element, feature.name(), all.q01(i), all.q99(i),
          PlaceOf(vector, i, farthest), farthest,
          std::max(by_deviation, by_quantiles)));
}

void CheckSpread(const v1::Feature& feature, const MeasuredVector& vector,
                 Findings& findings) {
  const v1::Feature::Statistics& all = vector.statistics;
  const double widest = std::ranges::max(all.std());
  std::vector<int64_t> constant;
  std::vector<int64_t> faint;
  double deviation = 0;
  for (int i = 0; i < vector.column.width; ++i) {
    if (all.min(i) == all.max(i)) {
      constant.push_back(i);
      continue;
    }
    CheckOutliers(feature, vector, i, findings);
    // Small both in the usual units and beside the rest, or lost in its mean.
    const double size = std::abs(all.mean(i));
    if (all.std(i) < std::min(1e-3, 1e-2 * std::max(widest, size)) ||
        all.std(i) < 1e-4 * size) {
      faint.push_back(i);
      deviation = std::max(deviation, all.std(i));
    }
  }
  if (!constant.empty()) {
    findings.Warn(absl::StrCat(feature.name(), " is constant in ",
                               constant.size(), " of ", vector.column.width,
                               " dimensions, so a model learns nothing of ",
                               Numbered("dimension", constant)));
  }
  if (!faint.empty()) {
    findings.Warn(absl::StrFormat(
        "%s is nearly constant in %s, with a deviation of at most %.2g; "
        "normalising will magnify what may be only noise",
        feature.name(), Numbered("dimension", faint), deviation));
  }
}

}  // namespace

MeasuredVectors MeasureVectors(const StoredDataset& dataset) {
  std::vector<std::string> names;
  for (const v1::Feature& feature : dataset.contents().features()) {
    if (feature.has_vector() && feature.vector().width() <= kMaxWidth)
      names.push_back(feature.name());
  }
  MeasuredVectors vectors;
  for (auto& [name, salvage] : dataset.SalvageColumns(names)) {
    MeasuredVector& vector = vectors[name] = {std::move(salvage)};
    if (!vector.whole.empty())
      vector.statistics = Measure(vector.column, vector.whole);
  }
  return vectors;
}

void CheckValues(const StoredDataset& dataset, const MeasuredVectors& vectors,
                 Findings& findings) {
  for (const auto& [name, vector] : vectors) {
    if (IsReadByDefault(dataset, name)) {
      findings.Add(vector.errors);
    } else if (const auto& errors = vector.errors.errors(); !errors.empty()) {
      findings.Warn(
          absl::StrCat(errors[0].message(), " (only a job that reads ", name,
                       " would be refused, for ",
                       Counted(std::ssize(errors), "such fault"), ")"));
    }
  }
}

void CheckSpreads(const StoredDataset& dataset, const MeasuredVectors& vectors,
                  Findings& findings) {
  for (const auto& [name, vector] : vectors) {
    if (!vector.whole.empty() && MayBeRead(dataset, name))
      CheckSpread(*FindFeature(dataset.contents(), name), vector, findings);
  }
}

}  // namespace vla
