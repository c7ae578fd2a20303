#include "server/slurm/slurm_client.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/slurm/pool_file.h"

namespace vla {
namespace {

constexpr int64_t kMaxOutputBytes = 64 << 20;
constexpr size_t kMaxComplaintBytes = 500;

// Such variables would change what the programs do or print, or describe an
// allocation in which the coordinator itself runs.
bool MisleadsSlurm(std::string_view variable) {
  const auto begins = [&](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
      return variable.starts_with(prefix);
    });
  };
  return begins({"SBATCH_", "SCANCEL_", "SLURM_", "SQUEUE_",
                 "CUDA_VISIBLE_DEVICES", "VLA_TOKEN"}) &&
         !begins({"SLURM_CONF", "SLURM_JWT", "SLURM_SACK_"});
}

bool IsJobId(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// 0 for "N/A", "NONE" and the like.
int64_t ParseTimeMs(std::string_view seconds) {
  uint32_t value = 0;
  return absl::SimpleAtoi(seconds, &value) ? int64_t{value} * 1000 : 0;
}

std::string OwnJobsOnly() { return absl::StrCat("--user=", getuid()); }

absl::StatusOr<std::string> ReadBack(const Descriptor& file) {
  return ReadFile(absl::StrCat("/proc/self/fd/", file.get()), kMaxOutputBytes);
}

std::vector<std::string> WorkerArguments(const v1::SlurmPool& pool,
                                         const std::string& server) {
  return {SiblingProgram("vla-worker"),
          "--server=" + server,
          absl::StrCat("--slots=", pool.slots_per_node()),
          "--labels=" + absl::StrJoin(pool.labels(), ","),
          absl::StrCat("--grace=", absl::ToInt64Seconds(TimeToSave(pool))),
          absl::StrCat("--patience=",
                       std::max(pool.idle_seconds(), pool.connect_seconds())),
          pool.run_commands() ? "--run_commands" : "--norun_commands"};
}

}  // namespace

std::string BatchScript(const v1::SlurmPool& pool) {
  return absl::StrCat(
      "#!/bin/sh\n"
      "# Trainers would take these for their own rank and world size.\n"
      "unset SLURM_NTASKS SLURM_NPROCS SLURM_PROCID SLURM_LOCALID\n",
      pool.has_gpus_per_node() ? "" : "export CUDA_VISIBLE_DEVICES=\n",
      "exec \"$@\" --allocation=\"$SLURM_JOB_ID\" "
      "--name=\"$SLURMD_NODENAME-$SLURM_JOB_ID\"\n");
}

fs::path AllocationLogs(const v1::SlurmPool& pool) {
  return fs::path(pool.output_dir()) / "slurm-logs";
}

std::vector<std::string> SbatchArguments(const v1::SlurmPool& pool,
                                         const std::string& name,
                                         const fs::path& script,
                                         const std::string& server) {
  std::vector<std::string> arguments = {
      "--parsable", "--job-name=" + name, "--nodes=1", "--ntasks=1",
      absl::StrCat("--cpus-per-task=", pool.cores_per_node()),
      absl::StrCat("--time=", pool.time_limit_minutes()),
      absl::StrCat("--signal=B:TERM@", pool.save_seconds()),
      // Whether the node is still needed is the coordinator's to say.
      "--no-requeue", "--export=ALL", "--chdir=" + pool.output_dir(),
      "--output=" + (AllocationLogs(pool) / "%j.log").string()};
  if (pool.has_partition())
    arguments.push_back("--partition=" + pool.partition());
  if (pool.has_account()) arguments.push_back("--account=" + pool.account());
  if (pool.has_memory_gib()) {
    arguments.push_back(absl::StrCat(
        "--mem=", std::llround(std::ceil(pool.memory_gib() * 1024)), "M"));
  }
  // A second --gres would replace the first.
  std::vector<std::string> resources;
  if (pool.has_gpus_per_node()) {
    resources.push_back(absl::StrCat("gpu:", pool.gpu_type(),
                                     pool.has_gpu_type() ? ":" : "",
                                     pool.gpus_per_node()));
  }
  for (std::string_view argument : pool.sbatch_args()) {
    const bool resource = absl::ConsumePrefix(&argument, "--gres=");
    (resource ? resources : arguments).emplace_back(argument);
  }
  if (!resources.empty())
    arguments.push_back("--gres=" + absl::StrJoin(resources, ","));
  arguments.push_back(script);
  std::ranges::move(WorkerArguments(pool, server),
                    std::back_inserter(arguments));
  return arguments;
}

std::vector<SlurmJob> ParseQueue(std::string_view listing,
                                 std::string_view prefix) {
  std::vector<SlurmJob> jobs;
  for (const std::string_view line : absl::StrSplit(listing, '\n')) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits('|', 5));
    if (fields.size() != 6 || !IsJobId(fields[0]) ||
        !fields[1].starts_with(prefix) || !IsIdentifier(fields[1]))
      continue;
    v1::Allocation& allocation = jobs.emplace_back(fields[1]).allocation;
    allocation.set_id(fields[0]);
    allocation.set_state(Printable(absl::AsciiStrToLower(fields[2])));
    allocation.set_nodes(1);
    allocation.set_requested_ms(ParseTimeMs(fields[3]));
    // That of a pending job is a guess.
    if (allocation.state() == "running")
      allocation.set_ends_ms(ParseTimeMs(fields[4]));
    if (allocation.state() == "pending" && fields[5] != "None")
      allocation.set_reason(Printable(fields[5]));
  }
  return jobs;
}

absl::StatusOr<std::string> SlurmClient::Submit(
    std::vector<std::string> arguments, const std::string& token) const {
  VLA_ASSIGN_OR_RETURN(
      const std::string output,
      Run("sbatch", std::move(arguments), {{"VLA_TOKEN", token}}));
  // "ID" or "ID;CLUSTER", after whatever a site's wrapper has to say.
  std::string_view id = absl::StripAsciiWhitespace(output);
  id = id.substr(id.rfind('\n') + 1);
  id = id.substr(0, id.find(';'));
  if (IsJobId(id)) return std::string(id);
  return absl::UnknownError("sbatch printed no job's id, but " +
                            Quoted(output));
}

absl::StatusOr<std::vector<SlurmJob>> SlurmClient::List(
    std::string_view prefix) const {
  VLA_ASSIGN_OR_RETURN(const std::string output,
                       Run("squeue",
                           {OwnJobsOnly(), "--all", "--noheader", "--sort=i",
                            "--format=%i|%j|%T|%V|%e|%r"},
                           {{"SLURM_TIME_FORMAT", "%s"}}));
  return ParseQueue(output, prefix);
}

absl::Status SlurmClient::Cancel(const std::string& name) const {
  return Run("scancel", {OwnJobsOnly(), "--quiet", "--name=" + name}, {})
      .status();
}

absl::StatusOr<std::string> SlurmClient::Run(
    const std::string& program, std::vector<std::string> arguments,
    const std::vector<std::pair<std::string, std::string>>& variables) const {
  // Unlike pipes, these need no reader while it runs.
  const Descriptor output(memfd_create("output", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  arguments.insert(arguments.begin(), program);
  Command command = {.arguments = std::move(arguments),
                     .outputs = {output.get(), errors.get()},
                     .detach = true};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (MisleadsSlurm(text))
      command.environment[text.substr(0, text.find('='))] = std::nullopt;
  }
  for (const auto& [name, value] : variables) command.environment[name] = value;
  const absl::StatusOr<pid_t> pid = Spawn(command);
  if (absl::IsNotFound(pid.status())) {
    return absl::NotFoundError(
        program +
        " is not in the coordinator's PATH; run `vlactl down`, and `vlactl up` "
        "where Slurm's commands work");
  }
  VLA_RETURN_IF_ERROR(pid.status());

  const absl::Time deadline = absl::Now() + timeout_;
  std::optional<ExitStatus> status;
  while (!(status = PollForExit(*pid))) {
    if (!stop_.WaitForNotificationWithTimeout(absl::Milliseconds(10)) &&
        absl::Now() < deadline)
      continue;
    kill(-*pid, SIGKILL);
    WaitForExit(*pid);
    return absl::DeadlineExceededError(
        absl::StrCat(program, " gave no answer in ",
                     FormatSeconds(absl::ToDoubleSeconds(timeout_))));
  }
  if (status->code() == 0) return ReadBack(output);
  const std::string complaint = absl::StrReplaceAll(
      absl::StripAsciiWhitespace(ReadBack(errors).value_or("")),
      {{program + ": error: ", ""}, {"\n", "; "}});
  return absl::UnavailableError(absl::StrCat(
      program, " ",
      complaint.empty()
          ? status->Describe()
          : "failed: " + Printable(complaint.substr(0, kMaxComplaintBytes))));
}

}  // namespace vla
