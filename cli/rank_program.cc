#include "cli/rank_program.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/process.h"

namespace vla {

absl::StatusOr<std::vector<std::string>> RunRankProgram(
    std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), SiblingProgram("vla-rank"));
  VLA_ASSIGN_OR_RETURN(const Captured rank,
                       CaptureOutput(std::move(arguments)));
  std::vector<std::string> lines =
      absl::StrSplit(rank.output, '\n', absl::SkipEmpty());
  if (rank.status.code() == 0) return lines;
  return absl::AbortedError(lines.empty() ? "vla-rank " + rank.status.Describe()
                                          : lines.back());
}

absl::StatusOr<Json> AskRankProgram(std::vector<std::string> arguments) {
  VLA_ASSIGN_OR_RETURN(const auto lines, RunRankProgram(std::move(arguments)));
  return ParseJsonObject(absl::StrJoin(lines, ""));
}

}  // namespace vla
