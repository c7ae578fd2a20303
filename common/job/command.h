// Jobs that run a trainer of the user's own.
#ifndef VLA_COMMON_JOB_COMMAND_H_
#define VLA_COMMON_JOB_COMMAND_H_

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/job/schema.h"
#include "proto/job.pb.h"

namespace vla {

// A metric that a trainer left out. It is a NaN of its own, to tell it from one
// that the trainer computed.
inline constexpr uint64_t kNotReportedBits = 0x7FF8'0000'0000'0001;
inline constexpr double kNotReported = std::bit_cast<double>(kNotReportedBits);
inline bool IsReported(double metric) {
  return std::bit_cast<uint64_t>(metric) != kNotReportedBits;
}

// How long a job's ranks may take to go once they are asked to, if the job
// itself says so, and else zero.
inline absl::Duration OwnTimeToStop(const v1::Job& job) {
  constexpr absl::Duration kForKilling = absl::Seconds(5);
  return job.has_command()
             ? absl::Seconds(job.command().grace_seconds()) + kForKilling
             : absl::ZeroDuration();
}

// The names in a report, and of a pattern's groups, that are no metrics.
inline constexpr char kStepName[] = "step";
inline constexpr char kCheckpointName[] = "checkpoint";
inline constexpr char kSavingName[] = "saving";

// The top-level keys that a job with a command may have. The JSON Schema lists
// them too.
inline constexpr std::array kKeysOfCommandJobs =
    std::to_array<std::string_view>({"name", "group", "output_dir",
                                     "max_restarts", "stall_seconds", "command",
                                     "resources"});

using Placeholders = std::map<std::string, std::string>;

// What an attempt tells its trainer.
struct CommandFacts {
  std::string job_id = {};
  std::string job_dir = {};
  int attempt = 0;
  int rank = 0;
  int ranks = 0;
  // Empty if there is none.
  std::string checkpoint = {};
  int64_t checkpoint_step = 0;
};
Placeholders PlaceholdersOf(const v1::Job& job, const CommandFacts& facts);

// Replaces each {name}, and {name:06} with zeros in front. {{name}} gives
// {name}. Other braces stay, and so does ${name}. Refuses an unknown name.
absl::StatusOr<std::string> FillIn(std::string_view text,
                                   const Placeholders& values);

// The steps that the job's file plans, or 0 if it does not say.
inline int64_t PlannedSteps(const v1::Job& job) {
  return job.has_command() ? job.command().steps() : job.train().steps();
}

// For what needs a model of ours, such as "be evaluated".
absl::Status RequireModel(const v1::Job& job, std::string_view action);

// Gives the job's command, if it has one, this process's PATH, unless it sets
// its own.
void InheritPath(v1::Job& job);

// Clears the keys that only a model of ours reads, and returns those that were
// set. REQUIRES: the job has a command.
std::vector<std::string> ClearModelKeys(v1::Job& job);

// REQUIRES: the job has a command that keeps the schema's rules.
void CheckCommand(const v1::Job& job, std::vector<Problem>& problems);

}  // namespace vla

#endif  // VLA_COMMON_JOB_COMMAND_H_
