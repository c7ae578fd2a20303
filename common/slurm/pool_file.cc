#include "common/slurm/pool_file.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/proto_json.h"
#include "common/base/text.h"
#include "common/job/job_file.h"

namespace vla {
namespace {

constexpr int kUsualSaveSeconds = 300;

// An option of sbatch that the pool sets itself, or that would break it.
struct ReservedOption {
  std::string_view name;
  // The pool's key for it, if it has one.
  std::string_view key = {};
};

constexpr auto kReservedOptions = std::to_array<ReservedOption>({
    {"account", "account"},
    {"partition", "partition"},
    {"cpus-per-task", "cores_per_node"},
    {"cpus-per-gpu", "cores_per_node"},
    {"gpus-per-node", "gpus_per_node"},
    {"gpus-per-task", "gpus_per_node"},
    {"mem", "memory_gib"},
    {"nodes", "max_nodes"},
    {"output", "output_dir"},
    {"error", "output_dir"},
    {"chdir", "output_dir"},
    {"signal", "save_seconds"},
    {"time-min", "time_limit_minutes"},
    {"array"},
    {"clusters"},
    {"export-file"},
    {"job-name"},
    {"ntasks-per-node"},
    {"quiet"},
    {"requeue"},
    {"test-only"},
    {"wait"},
    {"wrap"},
});

// What is wrong, or nothing.
std::string CheckSbatchArgument(std::string_view argument) {
  std::string_view name = argument.substr(0, argument.find('='));
  if (!absl::ConsumePrefix(&name, "--") || !IsIdentifier(name)) {
    return Quoted(argument) +
           " must be one long option, such as --qos=high or --exclusive";
  }
  if (name == "gres" && absl::StrContains(argument, "gpu"))
    return "ask for GPUs with the keys gpus_per_node and gpu_type";
  // sbatch also takes the beginning of an option's name.
  const auto* reserved =
      std::ranges::find_if(kReservedOptions, [&](const ReservedOption& option) {
        return option.name.starts_with(name);
      });
  if (reserved == kReservedOptions.end()) return "";
  if (reserved->key.empty())
    return absl::StrCat("a pool cannot work with --", name, "; remove it");
  return absl::StrCat("use the key ", reserved->key, " in place of --", name);
}

std::vector<Problem> CheckPool(const v1::SlurmPool& pool) {
  std::vector<Problem> problems;
  if (pool.output_dir().find_first_of("%\\") != std::string::npos) {
    problems.push_back({"output_dir",
                        "Slurm reads % and \\ in a path as patterns; choose a "
                        "folder without them"});
  }
  if (!pool.has_gpus_per_node() &&
      (pool.has_gpu_type() || pool.has_gpu_memory_gb())) {
    problems.push_back({pool.has_gpu_type() ? "gpu_type" : "gpu_memory_gb",
                        "needs gpus_per_node; add that, or remove this key"});
  }
  if (pool.gpu_type().find_first_of(":, ") != std::string::npos)
    problems.push_back({"gpu_type", "must be one name, such as h100"});
  if (pool.cores_per_node() < SlotsPerNode(pool)) {
    problems.push_back(
        {"cores_per_node", absl::StrCat("must be at least ", SlotsPerNode(pool),
                                        ", so that each rank has a core")});
  }
  if (const int half = pool.time_limit_minutes() * 30;
      pool.save_seconds() > half) {
    problems.push_back(
        {"save_seconds",
         absl::StrCat("must be at most ", half, ", half of the time limit")});
  }
  for (int i = 0; i < pool.sbatch_args_size(); ++i) {
    if (const std::string text = CheckSbatchArgument(pool.sbatch_args(i));
        !text.empty())
      problems.push_back({absl::StrCat("sbatch_args.", i), text});
  }
  return problems;
}

}  // namespace

fs::path SlurmPoolFile(const Home& home) { return home.root() / "slurm.yaml"; }
fs::path SlurmStateFile(const Home& home) { return home.root() / "slurm.json"; }

absl::StatusOr<std::optional<v1::SlurmPool>> ReadSlurmPool(const Home& home) {
  if (!Exists(SlurmPoolFile(home))) return std::nullopt;
  v1::SlurmPool pool;
  VLA_RETURN_IF_ERROR(ReadSettingsFile(
      SlurmPoolFile(home), {"pool", "keys such as partition and max_nodes"},
      pool, [&] { return CheckPool(pool); }));
  if (!pool.has_save_seconds()) {
    pool.set_save_seconds(
        std::min(kUsualSaveSeconds, pool.time_limit_minutes() * 15));
  }
  return pool;
}

absl::StatusOr<v1::SlurmState> ReadSlurmState(const Home& home) {
  v1::SlurmState state;
  if (Exists(SlurmStateFile(home)))
    VLA_RETURN_IF_ERROR(ReadJsonFile(SlurmStateFile(home), state));
  return state;
}

int SlotsPerNode(const v1::SlurmPool& pool) {
  return std::max(pool.gpus_per_node(), pool.slots_per_node());
}

absl::Duration TimeToSave(const v1::SlurmPool& pool) {
  // Slurm's own wait before SIGKILL is 30 s, unless a site has changed it.
  return absl::Seconds(std::max(pool.save_seconds(), 35));
}

}  // namespace vla
