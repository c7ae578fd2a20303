// Comparing the statistics in meta/ with the rows.
#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_format.h"
#include "worker/data/records.h"
#include "worker/data/statistics.h"
#include "worker/inspect/checks.h"

namespace vla {
namespace {

using Numbers = google::protobuf::RepeatedField<double>;
using Statistics = v1::Feature::Statistics;
// A feature's stored statistic of some name.
using Stored = absl::FunctionRef<const Record&(const std::string& name)>;

constexpr char kUnused[] =
    "; vlactl computes its own, but other programs trust these";

void Flatten(const Record& value, std::vector<double>& numbers) {
  if (value.is_array()) {
    for (const Record& item : value) Flatten(item, numbers);
  } else if (value.is_boolean()) {
    numbers.push_back(value == true ? 1 : 0);
  } else {
    numbers.push_back(value.is_number() ? value.get<double>() : NAN);
  }
}

std::vector<double> NumbersOf(const Record& value) {
  std::vector<double> numbers;
  if (!value.is_null()) Flatten(value, numbers);
  return numbers;
}

// The first that is further off than rounding and estimating explain.
std::optional<std::string> FindDisagreement(const std::string& feature,
                                            Stored stored,
                                            const Statistics& own,
                                            int64_t rows) {
  const std::vector<std::pair<std::string, const Numbers*>> lists = {
      {"mean", &own.mean()}, {"min", &own.min()}, {"max", &own.max()},
      {"std", &own.std()},   {"q01", &own.q01()}, {"q99", &own.q99()}};
  for (const auto& [name, list] : lists) {
    const Numbers& values = *list;
    const std::vector<double> numbers = NumbersOf(stored(name));
    // Of few rows, these depend on how they are defined.
    if (numbers.empty() || (name == "std" && rows < 20) ||
        (name[0] == 'q' && rows < 500))
      continue;
    if (std::ssize(numbers) != values.size()) {
      return absl::StrFormat("the %s of %s has %d values, but its rows have %d",
                             name, feature, numbers.size(), values.size());
    }
    for (int i = 0; i < values.size(); ++i) {
      // Summing squares in single precision loses this much.
      const double rounding = 1e-6 + 2e-3 * std::abs(own.mean(i));
      const double slack =
          name[0] == 'q' ? 0.05 * (own.max(i) - own.min(i)) : 0.1 * own.std(i);
      if (std::abs(numbers[i] - values[i]) <= rounding + slack) continue;
      return absl::StrFormat(
          "the %s of %s is %.4g in dimension %d, but the rows give %.4g", name,
          feature, numbers[i], i, values[i]);
    }
  }
  return std::nullopt;
}

// They are of a sample of frames, on a scale of 0 to 1.
std::optional<std::string> FindImplausible(const std::string& camera,
                                           Stored stored) {
  for (const std::string name : {"mean", "std"}) {
    for (const double value : NumbersOf(stored(name))) {
      if (value > 0 && value <= 1) continue;
      return absl::StrFormat(
          "the %s of %s is %.4g, which is implausible for pixels from 0 to 1",
          name, camera, value);
    }
  }
  return std::nullopt;
}

void CheckOverall(const LeRobotDataset& dataset, const MeasuredVectors& vectors,
                  Findings& findings) {
  const fs::path path = dataset.layout().root / "meta" / "stats.json";
  if (!Exists(path)) return;
  const absl::StatusOr<Record> file = ReadRecord(path);
  if (!file.ok()) {
    findings.Warn(std::string(file.status().message()));
    return;
  }
  for (const v1::Feature& feature : dataset.contents().features()) {
    const std::string& name = feature.name();
    const auto stored = [&](const std::string& key) -> const Record& {
      return ValueAt(ValueAt(*file, name), key);
    };
    std::optional<std::string> facts;
    if (feature.has_camera()) {
      facts = FindImplausible(name, stored);
    } else if (vectors.contains(name) && vectors.at(name).whole.size() ==
                                             dataset.layout().episodes.size()) {
      facts = FindDisagreement(name, stored, vectors.at(name).statistics,
                               CountRows(dataset.episodes()));
    }
    if (!facts) continue;
    findings.Warn(feature.has_camera() ? "stored pixels" : "stored", name,
                  absl::StrCat("the statistics in meta/stats.json are wrong: ",
                               *facts, kUnused));
  }
}

// Version 2.1 nests them, and version 3 has a column for each.
void CheckEpisode(const fs::path& path, const Record& entry,
                  const MeasuredVectors& vectors, Findings& findings) {
  const int64_t index = CountAt(entry, "episode_index").value_or(-1);
  for (const auto& named : vectors) {
    const std::string& name = named.first;
    const MeasuredVector& vector = named.second;
    const auto episode =
        std::ranges::lower_bound(vector.whole, index, {}, &Episode::index);
    if (episode == vector.whole.end() || episode->index != index) continue;
    const auto stored = [&](const std::string& key) -> const Record& {
      return entry.contains("stats")
                 ? ValueAt(ValueAt(entry["stats"], name), key)
                 : ValueAt(entry, absl::StrCat("stats/", name, "/", key));
    };
    if (stored("mean").is_null()) continue;
    if (const auto facts = FindDisagreement(
            name, stored, Measure(vector.column, {&*episode, 1}),
            episode->length)) {
      findings.Warn(
          "stored of episode", index,
          absl::StrCat("the statistics of episode ", index, " in ",
                       path.string(), " are wrong: ", *facts, kUnused));
      return;
    }
  }
}

}  // namespace

void CheckStoredStatistics(const LeRobotDataset& dataset,
                           const MeasuredVectors& vectors, Findings& findings) {
  CheckOverall(dataset, vectors, findings);
  const LeRobotLayout& layout = dataset.layout();
  const std::vector<fs::path> lines = {layout.root / "meta" /
                                       "episodes_stats.jsonl"};
  for (const fs::path& path : layout.shared_files ? layout.lists : lines) {
    if (!Exists(path)) continue;
    const std::vector<absl::Status> damage = ReadRecords(
        path,
        [&](const Record& entry) {
          CheckEpisode(path, entry, vectors, findings);
          return absl::OkStatus();
        },
        [&](const std::string& column) {
          return column == "episode_index" ||
                 (column.starts_with("stats/") &&
                  vectors.contains(column.substr(6, column.rfind('/') - 6)));
        });
    // A damaged episode list is an error already.
    if (!layout.shared_files && !damage.empty())
      findings.Warn(std::string(damage[0].message()));
  }
}

}  // namespace vla
