// The two ways in which a trainer tells of its progress.
#ifndef VLA_WORKER_COMMAND_STATEMENT_H_
#define VLA_WORKER_COMMAND_STATEMENT_H_

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/job/command.h"
#include "re2/re2.h"

namespace vla {

// What one line says.
struct Statement {
  // Unset for the step that the trainer is at.
  std::optional<int64_t> step = {};
  std::map<std::string, double> metrics = {};
  // A checkpoint of that step, if it names one.
  std::string checkpoint = {};
  // The trainer has yet to write it.
  bool saving = false;
  // A key that was left out, since its value is no number.
  std::string ignored_key = {};
};

// Reads a line of the report descriptor.
absl::StatusOr<Statement> ReadReportLine(std::string_view line);

// Reads the lines of a log with a job's patterns.
class LogPatterns {
 public:
  // The trainer begins after `step`. REQUIRES: `command` has passed CheckJob().
  LogPatterns(const v1::CommandSettings& command, Placeholders placeholders,
              int64_t step);

  // Nothing for a line that no pattern matches.
  absl::StatusOr<std::optional<Statement>> Read(std::string_view line);

 private:
  absl::Status Take(const std::string& name, std::string_view text,
                    Statement& statement);

  std::list<RE2> patterns_;
  std::string checkpoint_path_;
  Placeholders placeholders_;
  int64_t every_steps_;
  int64_t counted_step_;
};

}  // namespace vla

#endif  // VLA_WORKER_COMMAND_STATEMENT_H_
