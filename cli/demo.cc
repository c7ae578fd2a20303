// simulate and demo.
#include <algorithm>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/json.h"
#include "cli/pages.h"
#include "cli/progress.h"
#include "cli/rank_program.h"
#include "cli/table.h"
#include "cli/web_page.h"
#include "common/base/process.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/job/job_file.h"
#include "demo_job.h"

namespace vla {
namespace {

absl::StatusOr<int64_t> Record(const fs::path& to, const Options& options) {
  VLA_ASSIGN_OR_RETURN(
      const auto lines,
      RunRankProgram({"simulate", to, absl::StrCat(options.episodes),
                      absl::StrCat(options.blocks),
                      absl::StrCat(options.seed.value_or(0))}));
  return std::stoll(lines.at(0));
}

absl::Status MakeRooms(const fs::path& to, const Options& options) {
  VLA_ASSIGN_OR_RETURN(
      const Json made,
      AskRankProgram({"rooms", to, absl::StrCat(options.rooms),
                      absl::StrCat(options.seed.value_or(0))}));
  if (options.json) {
    PrintJson(made);
  } else {
    std::cout << "Wrote " << Counted(options.rooms, "room") << " ("
              << made["train"] << " for training, " << made["validation"]
              << " for validation, " << made["test"] << " for testing) to "
              << Printable(to.string()) << '\n';
  }
  return absl::OkStatus();
}

// Nothing of an earlier demo is overwritten.
fs::path ChooseFolder(const Home& home, const std::string& wanted) {
  if (!wanted.empty()) return AbsolutePath(wanted, fs::current_path());
  fs::path folder = home.root() / "demo";
  for (int number = 2; Exists(folder); ++number)
    folder = home.root() / absl::StrCat("demo-", number);
  return folder;
}

// Kills a rank once there is a checkpoint and some work to lose, and times the
// recovery.
class Saboteur {
 public:
  explicit Saboteur(ProgressDisplay& display) : display_(display) {}

  void See(const v1::JobStatus& job) {
    // Another host's pid would name some other process here.
    const auto local =
        std::ranges::find(job.ranks().rbegin(), job.ranks().rend(), HostName(),
                          &v1::JobStatus::Rank::worker);
    if (attempt_ == 0 && job.checkpoint_step() > 0 &&
        job.step() > job.checkpoint_step() && local != job.ranks().rend() &&
        local->pid() > 0) {
      const v1::JobStatus::Rank& victim = *local;
      display_.Say(absl::StrCat("== Killing rank ", victim.rank(),
                                " on purpose, at step ", job.step(),
                                ": kill -9 ", victim.pid()));
      kill(victim.pid(), SIGKILL);
      attempt_ = job.attempt();
      killed_at_ = absl::Now();
    } else if (attempt_ > 0 && !recovery_seconds_ && job.attempt() > attempt_ &&
               job.state() == v1::JOB_STATE_RUNNING && job.has_last_step()) {
      recovery_seconds_ = absl::ToDoubleSeconds(absl::Now() - killed_at_);
      display_.Say(
          absl::StrFormat("== Training again after %.1f s. The result will be "
                          "the same, bit for bit.",
                          *recovery_seconds_));
    }
  }

  std::optional<double> recovery_seconds() const { return recovery_seconds_; }

 private:
  ProgressDisplay& display_;
  int attempt_ = 0;
  absl::Time killed_at_;
  std::optional<double> recovery_seconds_;
};

absl::StatusOr<std::vector<v1::Evaluation>> ReadRollouts(
    Client& client, const std::string& job) {
  std::vector<v1::Evaluation> rollouts;
  v1::HistoryRequest request = RequestFor(job);
  VLA_RETURN_IF_ERROR(
      ForEach(client, &Client::Stub::ListEvaluations,
              &v1::ListEvaluationsResponse::evaluations, &v1::Evaluation::id,
              request, [&](const v1::Evaluation& evaluation) {
                if (evaluation.result().values().contains("success_rate"))
                  rollouts.push_back(evaluation);
              }));
  if (!rollouts.empty()) return rollouts;
  return absl::AbortedError(absl::StrCat(
      "no rollout gave a result; `vlactl evals ", job, "` says why"));
}

void PrintClimb(const std::vector<v1::Evaluation>& rollouts) {
  constexpr int kCells = 30;
  Table table;
  table.Add({"", "STEP", "SUCCESS", "", "95% INTERVAL"});
  for (const v1::Evaluation& evaluation : rollouts) {
    const auto& values = evaluation.result().values();
    const auto percent = [&](const char* key) {
      return values.contains(key)
                 ? absl::StrFormat("%.0f%%", 100 * values.at(key))
                 : "?";
    };
    std::string bar(
        std::lround(kCells * std::clamp(values.at("success_rate"), 0.0, 1.0)),
        '#');
    bar.resize(kCells, '.');
    table.Add(
        {"", absl::StrCat(evaluation.step()), percent("success_rate"), bar,
         percent("success_rate_low") + " to " + percent("success_rate_high")});
  }
  table.Flush();
}

void PrintEnding(const v1::JobStatus& job,
                 const std::vector<v1::Evaluation>& rollouts,
                 const fs::path& job_file, double seconds) {
  std::cout << "\n== Done in " << FormatSeconds(seconds)
            << ". Success on starts that training never saw:\n";
  PrintClimb(rollouts);
  std::cout << "\nVideos of step " << rollouts.back().step() << ":\n";
  for (const std::string& name : rollouts.back().result().media()) {
    std::cout << "  " << Printable(rollouts.back().folder() + "/" + name)
              << '\n';
  }
  // As it was typed: `./dev demo` runs a vlactl that is not in PATH.
  const std::string vlactl = Printable(program_invocation_name);
  std::cout << "\nThe job file was " << Printable(job_file.string())
            << ". The cluster is still up:\n"
            << "  " << vlactl << " serve " << job.id() << "\n"
            << "  " << vlactl << " down\n"
            << "\nNext, train on your own LeRobot data set:\n"
            << "  " << vlactl << " init DIR --to job.yaml\n"
            << "  " << vlactl << " submit job.yaml --watch\n";
}

}  // namespace

absl::Status SimulateCommand(Client& /*client*/, const Options& options) {
  const fs::path to = AbsolutePath(options.to, fs::current_path());
  if (options.rooms > 0) return MakeRooms(to, options);
  VLA_ASSIGN_OR_RETURN(const int64_t frames, Record(to, options));
  if (options.json) {
    PrintJson({{"path", to.string()},
               {"episodes", options.episodes},
               {"frames", frames}});
  } else {
    std::cout << "Recorded " << Counted(options.episodes, "episode") << " ("
              << Counted(frames, "frame") << ") in " << Printable(to.string())
              << '\n';
  }
  return absl::OkStatus();
}

absl::Status DemoCommand(Client& client, const Options& options) {
  VLA_RETURN_IF_ERROR(RequireLocal(client));
  const absl::Time start = absl::Now();
  const fs::path folder = ChooseFolder(client.home(), options.to);
  const fs::path job_file = folder / "tabletop.yaml";
  v1::SubmitJobRequest request;
  request.set_submission_key(RandomHex(16));
  VLA_RETURN_IF_ERROR(EnsureLocalCluster(client));
  VLA_RETURN_IF_ERROR(WriteFolderAtomically(folder, [&](const fs::path& draft) {
    return WriteFileAtomically(draft / job_file.filename(), kDemoJob);
  }));
  VLA_ASSIGN_OR_RETURN(*request.mutable_job(),
                       ReadJobFile(job_file, options.overrides));
  if (!request.job().has_output_dir())
    request.mutable_job()->set_output_dir(folder);

  v1::JobStatus job;
  std::optional<double> recovery_seconds;
  {
    ProgressDisplay display(options.json ? stderr : stdout);
    display.Say(
        absl::StrCat("== Recording ", Counted(options.episodes, "episode"),
                     " of a scripted expert that carries a block to a pad"));
    VLA_ASSIGN_OR_RETURN(const int64_t frames,
                         Record(folder / "tabletop-data", options));
    display.Say(absl::StrCat(Counted(frames, "frame"),
                             " from two cameras, as a LeRobot data set in ",
                             (folder / "tabletop-data").string()));
    display.Say(
        "== Training ACT from pixels, with rollouts in the simulator beside "
        "it");
    VLA_ASSIGN_OR_RETURN(job, client.Call(&Client::Stub::SubmitJob, request));
    display.Say("Web page: " + DescribeWebPage(client, JobsRoute({&job, 1})));
    LeaveRunningOnInterrupt(job.id());
    Saboteur saboteur(display);
    VLA_ASSIGN_OR_RETURN(
        job, Follow(client, job.id(), [&](const v1::JobUpdate& update) {
          display.Show(update);
          saboteur.See(update.status());
        }));
    recovery_seconds = saboteur.recovery_seconds();
  }
  VLA_RETURN_IF_ERROR(Outcome(job));
  VLA_ASSIGN_OR_RETURN(const auto rollouts, ReadRollouts(client, job.id()));
  const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
  if (options.json) {
    Json results = Json::array();
    for (const v1::Evaluation& evaluation : rollouts)
      results.push_back(AsJson(evaluation));
    PrintJson({{"job", job.id()},
               {"folder", folder.string()},
               {"seconds", seconds},
               {"recovery_seconds",
                recovery_seconds ? Json(*recovery_seconds) : Json()},
               {"rollouts", results}});
  } else {
    PrintEnding(job, rollouts, job_file, seconds);
  }
  return absl::OkStatus();
}

}  // namespace vla
