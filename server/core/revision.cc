#include "server/core/revision.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/resolve.h"
#include "common/job/schedule.h"

namespace vla {
namespace {

// By their beginnings. A new key is refused until it is listed here.
constexpr std::array kChangeable =
    std::to_array<std::string_view>({"name",
                                     "group",
                                     "max_restarts",
                                     "stall_seconds",
                                     "cache.frames",
                                     "checkpoint.",
                                     "command.",
                                     "evaluation.",
                                     "profile.",
                                     "resources.",
                                     "data.allow_changes",
                                     "data.loader_threads",
                                     "data.augmentation.",
                                     "train.steps",
                                     "train.epochs",
                                     "train.micro_batch_size",
                                     "train.precision",
                                     "train.deterministic",
                                     "train.tf32",
                                     "train.cuda_graphs",
                                     "train.sharding",
                                     "train.shard_within_host",
                                     "train.recompute_every",
                                     "train.ema.",
                                     "train.max_skipped_updates",
                                     "train.optimizer.",
                                     "train.schedule."});

// The patterns that decide which parameters have optimizer state.
std::vector<std::pair<std::string, bool>> Freezing(const v1::Job& job) {
  std::vector<std::pair<std::string, bool>> groups;
  for (const auto& group : job.train().optimizer().groups())
    groups.emplace_back(group.match(), group.frozen());
  while (!groups.empty() && !groups.back().second) groups.pop_back();
  return groups;
}

absl::StatusOr<std::vector<std::string>> ListChanges(const v1::Job& before,
                                                     const v1::Job& after,
                                                     bool has_checkpoint) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const int side : {0, 1}) {
    for (const auto& [key, text] : SettingsOf(side == 0 ? before : after)) {
      values.try_emplace(key, std::array<std::string, 2>{"nothing", "nothing"})
          .first->second[side] = Printable(text);
    }
  }
  std::vector<std::string> changes;
  std::vector<std::string> refused;
  for (const auto& [key, sides] : values) {
    if (sides[0] == sides[1]) continue;
    changes.push_back(absl::StrCat(key, ": ", sides[0], " becomes ", sides[1]));
    const bool moves_data =
        key.starts_with("data.datasets.") && key.ends_with(".path");
    const bool draws_differently =
        key.starts_with("model.") && absl::StrContains(key, ".sampling.");
    const bool listed =
        moves_data || draws_differently ||
        std::ranges::any_of(kChangeable, [name = std::string_view(key)](
                                             std::string_view start) {
          return name.starts_with(start);
        });
    if (key == "output_dir" || (has_checkpoint && !listed))
      refused.push_back(key);
  }
  if (has_checkpoint && Freezing(before) != Freezing(after))
    refused.emplace_back("what train.optimizer.groups freezes");
  if (refused.empty()) return changes;
  return absl::InvalidArgumentError(
      absl::StrCat("a resume cannot change ", absl::StrJoin(refused, ", "),
                   ": the job's checkpoints depend on that. Leave it as it is, "
                   "or submit a new job."));
}

std::string DescribeRate(const v1::TrainSettings& before,
                         const v1::TrainSettings& after, int64_t samples,
                         int64_t done) {
  const auto rate = [&](const v1::TrainSettings& train, int64_t step) {
    return FormatNumber(train.optimizer().lr() *
                        Schedule(train, samples).RateFactor(step));
  };
  const Schedule schedule(after, samples);
  std::string text = absl::StrCat(
      "the learning rate was ", rate(before, done), " at step ", done, ", is ",
      rate(after, done + 1), " at step ", done + 1, ", and ends at ",
      rate(after, schedule.total_steps()), " at step ", schedule.total_steps());
  const int64_t old_horizon = Schedule(before, samples).horizon();
  if (after.schedule().kind() != v1::ScheduleSettings::CONSTANT &&
      schedule.horizon() != old_horizon) {
    absl::StrAppend(&text, ". Its decay now ends at step ", schedule.horizon(),
                    "; train.schedule.decay_steps=", old_horizon,
                    " would keep the old curve");
  }
  return text;
}

// A window that the resume asks for must lie ahead.
absl::Status CheckNewProfile(const v1::Job& before, const v1::Job& after,
                             int64_t done) {
  const v1::ProfileSettings& window = after.profile();
  const int64_t last = window.wait() + window.warmup() + window.active();
  if (!after.has_profile() || last > done ||
      before.profile().SerializeAsString() == window.SerializeAsString())
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "`profile` ends with step ", last, ", and the job has saved step ", done,
      ". Its steps count from the run's start, so add --set profile.wait=",
      done));
}

}  // namespace

const v1::Job& GivenJob(const v1::JobRecord& record) {
  return record.has_revised() ? record.revised() : record.submitted();
}

absl::StatusOr<Revision> Revise(const v1::JobRecord& record,
                                const v1::Job& given, bool has_checkpoint) {
  const v1::Job before = WithDefaults(record.status().job());
  Revision revision = {WithDefaults(given)};
  v1::Job& after = revision.job;
  if (!after.has_output_dir()) after.set_output_dir(before.output_dir());
  if (has_checkpoint) {
    // Rounding and dropout depend on these, so they change only on request.
    v1::Resources& resources = *after.mutable_resources();
    if (resources.device() == v1::Resources::AUTO)
      resources.set_device(before.resources().device());
    if (!resources.has_threads())
      resources.set_threads(before.resources().threads());
  }
  VLA_ASSIGN_OR_RETURN(revision.notes,
                       ListChanges(before, after, has_checkpoint));
  revision.total_steps = PlannedSteps(after);
  const int64_t done = record.status().checkpoint_step();
  if (done == 0 || after.has_command()) return revision;
  VLA_RETURN_IF_ERROR(CheckNewProfile(before, after, done));

  const int64_t samples = std::max<int64_t>(record.training_samples(), 1);
  revision.total_steps = Schedule(after.train(), samples).total_steps();
  if (revision.total_steps <= done) {
    return absl::InvalidArgumentError(
        absl::StrCat("job ", record.status().id(), " has saved step ", done,
                     ", and would end at step ", revision.total_steps,
                     "; make it longer, as with --set train.steps=", 2 * done));
  }
  revision.notes.push_back(
      DescribeRate(before.train(), after.train(), samples, done));
  return revision;
}

}  // namespace vla
