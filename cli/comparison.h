#ifndef VLA_CLI_COMPARISON_H_
#define VLA_CLI_COMPARISON_H_

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/json.h"
#include "cli/table.h"
#include "common/job/differences.h"

namespace vla {

// Jobs side by side: the settings that differ, and their results.
class Comparison {
 public:
  // With `all`, the text has every result, and cuts no value short.
  // REQUIRES: there is a job.
  Comparison(std::vector<v1::JobStatus> jobs, bool all);

  // By a result, a setting, the name or the state. Jobs that lack it come last,
  // either way.
  absl::Status Sort(const std::string& name, bool descending);

  // A column for each of a few jobs, or else a row for each. Rows that are
  // wider than `columns` go on in a further table.
  std::string Text(std::optional<size_t> columns) const;

  // Each job's status, with its `settings` and `results`.
  void PrintAsJson() const;

 private:
  // A setting or a result, with a cell for each job.
  struct Fact {
    std::string name;
    Table::Row cells;
  };

  void Gather();
  // One for each job. A result among them is shown from then on.
  absl::StatusOr<std::vector<Json>> ValuesToSort(const std::string& name);
  std::vector<Fact> SettingFacts(bool short_keys) const;
  std::vector<Fact> ResultFacts() const;
  std::vector<std::string> ShownValues() const;
  std::string JobsAsColumns() const;
  std::string JobsAsRows(std::optional<size_t> columns) const;

  std::vector<v1::JobStatus> jobs_;
  bool all_;
  std::string sorted_by_;
  std::vector<Difference> settings_;
  // For each job, by such names as "loss" and "SUITE/METRIC".
  std::vector<std::map<std::string, double>> results_;
};

}  // namespace vla

#endif  // VLA_CLI_COMPARISON_H_
