// init, data preview and plan.
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/rank_program.h"
#include "cli/table.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/hub_path.h"
#include "common/job/job_file.h"
#include "common/lerobot/lerobot_job.h"

namespace vla {
namespace {

void Report(const Options& options, const fs::path& file,
            const std::vector<std::string>& warnings, std::string_view more) {
  for (const std::string& line : warnings)
    std::cerr << "Warning: " << line << '\n';
  if (options.json) {
    PrintJson({{"path", file.string()}, {"warnings", warnings}});
  } else {
    std::cout << "Wrote " << Printable(file.string()) << '\n' << more;
  }
}

std::string JobFileName(const fs::path& dataset) {
  if (dataset.empty()) return "job.yaml";
  return (dataset.extension() == ".jsonl" ? dataset.stem() : dataset.filename())
             .string() +
         ".yaml";
}

// These two return warnings.
absl::StatusOr<std::vector<std::string>> WriteFitted(const Options& options,
                                                     const std::string& dataset,
                                                     const fs::path& to) {
  VLA_ASSIGN_OR_RETURN(const fs::path root, ResolveDataset(dataset));
  return RunRankProgram({"init", root, dataset, options.model, to});
}

absl::StatusOr<std::vector<std::string>> WriteConverted(
    const Options& options, const std::string& dataset, const fs::path& to) {
  VLA_ASSIGN_OR_RETURN(ConvertedJob job,
                       JobFromLeRobot(options.lerobot_config, dataset));
  VLA_RETURN_IF_ERROR(WriteFileAtomically(to, job.text));
  for (std::string& line : job.left_out) line.insert(0, "not carried over: ");
  return std::move(job.left_out);
}

// Here too, so that a slip has the lines and the exit status of `submit`.
absl::Status CheckModelJob(const Options& options, std::string_view action) {
  VLA_ASSIGN_OR_RETURN(const v1::Job job,
                       ReadJobFile(options.job_file, options.overrides));
  return RequireModel(job, action);
}

void PrintPlan(const Json& plan) {
  const int64_t checkpoint = plan["checkpoint_bytes"];
  const int64_t frozen = plan["frozen_bytes"];
  const int64_t kept = plan["kept_checkpoints"];
  Table table;
  table.Add(
      {"Parameters",
       absl::StrCat(FormatCount(plan["trainable_parameters"]), " trainable, ",
                    FormatCount(plan["frozen_parameters"]), " frozen; ",
                    Counted(plan["blocks"], "block"))});
  table.Add({"Samples",
             absl::StrCat(FormatCount(plan["training_samples"]), "; ",
                          plan["batch_size"].get<int>(), " in a step, ",
                          plan["micro_batch_size"].get<int>(), " in a pass")});
  table.Add(
      {"Steps", absl::StrFormat("%.1f in an epoch; %d in all, for %.3g epochs",
                                plan["steps_per_epoch"].get<double>(),
                                plan["steps"].get<int64_t>(),
                                plan["epochs"].get<double>())});
  table.Add(
      {"Checkpoint", FormatBytes(checkpoint) +
                         (frozen == 0 ? ""
                                      : ", and once " + FormatBytes(frozen) +
                                            " of frozen weights")});
  table.Add(
      {"Disk", absl::StrCat(FormatBytes((kept + 1) * checkpoint + frozen),
                            ", with ", kept, " kept and one being written")});
  table.Flush();

  std::cout << "\nMemory of a rank, with " << Counted(plan["ranks"], "rank");
  if (plan["shards"] != plan["ranks"])
    std::cout << " that shard in groups of " << plan["shards"];
  std::cout << ", before activations:\n";
  Table memory;
  memory.Add({"SHARDING", "STATE", "HOST COPY FOR SAVING", ""});
  for (const std::string name : {"none", "optimizer", "full"}) {
    const Json& own = plan["memory"][name];
    memory.Add({name, FormatBytes(own["state_bytes"]),
                FormatBytes(own["saving_bytes"]) +
                    (name == "none" ? " on rank 0" : ""),
                plan["sharding"] == name ? "(this job)" : ""});
  }
  memory.Flush();
}

}  // namespace

absl::Status InitCommand(Client& /*client*/, const Options& options) {
  const bool converts = !options.lerobot_config.empty();
  if (options.data_dir.empty() && !converts)
    return absl::InvalidArgumentError(
        "give a data set's DIR, or --from-lerobot");
  std::string path = options.data_dir;
  if (!path.empty() && !IsHubPath(path))
    path = AbsolutePath(path, fs::current_path());
  const fs::path to = AbsolutePath(
      options.to.empty() ? JobFileName(path) : options.to, fs::current_path());
  if (Exists(to)) {
    return absl::AlreadyExistsError(
        to.string() + " exists already; choose another file with --to");
  }
  VLA_ASSIGN_OR_RETURN(const auto warnings,
                       converts ? WriteConverted(options, path, to)
                                : WriteFitted(options, path, to));
  const std::string file = Printable(fs::proximate(to).string());
  Report(options, to, warnings,
         absl::StrCat("Next: vlactl data preview ", file,
                      "\n      vlactl submit ", file, " --watch\n"));
  return absl::OkStatus();
}

absl::Status PreviewCommand(Client& /*client*/, const Options& options) {
  VLA_RETURN_IF_ERROR(CheckModelJob(options, "be previewed"));
  const fs::path to = AbsolutePath(
      options.to.empty() ? "preview.png" : options.to, fs::current_path());
  std::vector<std::string> arguments = {"preview", options.job_file,
                                        absl::StrCat(options.step), to};
  arguments.insert(arguments.end(), options.overrides.begin(),
                   options.overrides.end());
  VLA_ASSIGN_OR_RETURN(const auto warnings, RunRankProgram(arguments));
  Report(options, to, warnings, "");
  return absl::OkStatus();
}

absl::Status PlanCommand(Client& /*client*/, const Options& options) {
  VLA_RETURN_IF_ERROR(CheckModelJob(options, "be planned"));
  std::vector<std::string> arguments = {"plan", options.job_file,
                                        absl::StrCat(options.host_ranks)};
  arguments.insert(arguments.end(), options.overrides.begin(),
                   options.overrides.end());
  VLA_ASSIGN_OR_RETURN(const Json plan, AskRankProgram(arguments));
  for (const Json& line : plan["warnings"])
    std::cerr << "Warning: " << Printable(line.get<std::string>()) << '\n';
  options.json ? PrintJson(plan) : PrintPlan(plan);
  return absl::OkStatus();
}

}  // namespace vla
