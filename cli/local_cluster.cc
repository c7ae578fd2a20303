#include "cli/local_cluster.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/file_lock.h"
#include "common/base/process.h"
#include "common/base/proto_json.h"
#include "common/job/command.h"
#include "common/slurm/pool_file.h"
#include "google/protobuf/util/message_differencer.h"
#include "proto/state.pb.h"

namespace vla {
namespace {

constexpr absl::Duration kStartPollInterval = absl::Milliseconds(5);
constexpr absl::Duration kStartTimeout = absl::Seconds(60);
// More than a worker takes to let its jobs save.
constexpr absl::Duration kStopTimeout = absl::Seconds(40);

struct Daemon {
  // Why it ended, in its own last words.
  absl::Status Failure() const {
    const std::string text = ReadFile(log, int64_t{1} << 30).value_or("");
    const std::string_view lines = absl::StripAsciiWhitespace(text);
    return absl::FailedPreconditionError(absl::StrCat(
        program, " did not start: ", lines.substr(lines.rfind('\n') + 1),
        " (from ", log.string(), ")"));
  }

  std::string program;
  fs::path log;
  pid_t pid = 0;
};

// Without `output`, standard output goes to the log too.
absl::Status Launch(Daemon& daemon, const Home& home,
                    std::vector<std::string> flags, std::optional<int> output) {
  VLA_ASSIGN_OR_RETURN(
      const Descriptor log,
      OpenFile(daemon.log, O_WRONLY | O_CREAT | O_APPEND, 0600));
  flags.insert(flags.begin(), SiblingProgram(daemon.program));
  VLA_ASSIGN_OR_RETURN(
      daemon.pid, Spawn({.arguments = std::move(flags),
                         .environment = {{"VLA_HOME", home.root()},
                                         {"VLA_API_KEY", std::nullopt},
                                         {"VLA_TOKEN", std::nullopt}},
                         .outputs = {output.value_or(log.get()), log.get()},
                         .detach = true,
                         .working_dir = "/"}));
  return absl::OkStatus();
}

absl::Status RefuseIfManaged(const Home& home) {
  if (!Exists(home.managed_file())) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "a service manager runs the cluster of ", home.root().string(),
      ", so start, stop and share it there. If none does any more, delete ",
      home.managed_file().string()));
}

absl::Status CheckUnchanged(std::string_view flag, std::optional<int> asked,
                            int running) {
  if (asked.value_or(0) == 0 || asked == running) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the cluster is running with ", flag, " ", running,
                   "; to change that, run `vlactl down` first"));
}

absl::StatusOr<pid_t> StartServer(const Home& home, const Options& options) {
  std::vector<std::string> flags;
  if (options.port) flags.push_back(absl::StrCat("--port=", *options.port));
  if (options.http_port) {
    flags.push_back(absl::StrCat("--http_port=", *options.http_port));
  }
  VLA_ASSIGN_OR_RETURN(Pipe ready, Pipe::Make());
  Daemon server = {"vla-server", home.server_log()};
  VLA_RETURN_IF_ERROR(Launch(server, home, flags, ready.write_end.get()));
  ready.write_end.Reset();
  char byte = 0;
  if (TEMP_FAILURE_RETRY(read(ready.read_end.get(), &byte, 1)) == 1)
    return server.pid;
  WaitForExit(server.pid);
  return server.Failure();
}

// Nothing if `has_ended` says so first.
absl::StatusOr<std::optional<v1::WorkerIdentity>> AwaitWorker(
    Client& client, pid_t pid, absl::FunctionRef<bool()> has_ended) {
  for (const absl::Time deadline = absl::Now() + kStartTimeout;
       absl::Now() < deadline; absl::SleepFor(kStartPollInterval)) {
    if (has_ended()) return std::nullopt;
    VLA_ASSIGN_OR_RETURN(
        const auto listed,
        client.Call(&Client::Stub::ListWorkers, v1::ListWorkersRequest()));
    for (const v1::WorkerStatus& status : listed.workers()) {
      if (status.identity().pid() == pid &&
          status.identity().commands() !=
              v1::WorkerIdentity::COMMANDS_OF_NOBODY &&
          status.state() != "leaving" && status.state() != "disconnected" &&
          status.state() != "lost") {
        return status.identity();
      }
    }
  }
  return absl::DeadlineExceededError("the worker did not register; see " +
                                     client.home().worker_log().string());
}

absl::StatusOr<v1::WorkerIdentity> StartWorker(Client& client,
                                               const Options& options) {
  const Home& home = client.home();
  v1::WorkerChoices choices;
  ReadJsonFile(home.worker_choices_file(), choices).IgnoreError();
  if (options.slots) choices.set_slots(*options.slots);
  if (options.labels)
    choices.mutable_labels()->Assign(options.labels->begin(),
                                     options.labels->end());
  if (options.run_commands) choices.set_run_commands(*options.run_commands);
  Daemon worker = {"vla-worker", home.worker_log()};
  VLA_RETURN_IF_ERROR(
      Launch(worker, home,
             {absl::StrCat("--slots=", choices.slots()),
              "--labels=" + absl::StrJoin(choices.labels(), ","),
              choices.run_commands() ? "--run_commands" : "--norun_commands"},
             std::nullopt));
  VLA_ASSIGN_OR_RETURN(const auto identity,
                       AwaitWorker(client, worker.pid, [&] {
                         return PollForExit(worker.pid).has_value();
                       }));
  if (!identity) return worker.Failure();
  if (options.slots || options.labels || options.run_commands) {
    VLA_RETURN_IF_ERROR(WriteJsonFile(home.worker_choices_file(), choices));
  }
  return *identity;
}

// So that `kill -9` and then `up` starts a new process.
std::optional<pid_t> LiveHolder(const fs::path& lock) {
  const absl::Time deadline = absl::Now() + absl::Seconds(1);
  std::optional<pid_t> pid;
  while ((pid = FileLock::Holder(lock)) && IsDying(*pid) &&
         absl::Now() < deadline) {
    absl::SleepFor(kStartPollInterval);
  }
  return pid;
}

// Nothing if there is none, or once one that was stopping has gone.
absl::StatusOr<std::optional<v1::WorkerIdentity>> RunningWorker(
    Client& client) {
  const fs::path lock = client.home().worker_lock();
  const std::optional<pid_t> pid = LiveHolder(lock);
  if (!pid) return std::nullopt;
  return AwaitWorker(client, *pid,
                     [&] { return FileLock::Holder(lock) != pid; });
}

// The longest that a running job asks for. Zero if nobody can tell.
absl::Duration JobsTimeToStop(Client& client) {
  absl::Duration longest;
  const auto listed =
      client.Call(&Client::Stub::ListWorkers, v1::ListWorkersRequest());
  if (!listed.ok()) return longest;
  for (const v1::WorkerStatus& worker : listed->workers()) {
    for (const std::string& id : worker.slot_jobs()) {
      if (id.empty()) continue;
      if (const auto job = client.GetJob(id); job.ok())
        longest = std::max(longest, OwnTimeToStop(job->job()));
    }
  }
  return longest;
}

// `more_time` is asked once the usual time is over, before the kill.
absl::StatusOr<bool> Stop(
    const fs::path& lock,
    absl::FunctionRef<absl::Duration()> more_time = absl::ZeroDuration) {
  const std::optional<pid_t> pid = FileLock::Holder(lock);
  if (!pid) return false;
  // The kernel gives 0 for a holder on another host or in another container,
  // and to kill(2) that would mean our own process group.
  const auto send = [&](int signal) {
    if (*pid <= 0 || (kill(*pid, signal) != 0 && errno != ESRCH)) return false;
    kill(*pid, SIGCONT);
    return true;
  };
  const auto ends_within = [&](absl::Duration time) {
    for (const absl::Time deadline = absl::Now() + time; absl::Now() < deadline;
         absl::SleepFor(kStartPollInterval)) {
      if (FileLock::Holder(lock) != pid && !IsDying(*pid)) return true;
    }
    return false;
  };
  if (send(SIGTERM)) {
    if (ends_within(absl::Seconds(2))) return true;
    std::cerr << "Waiting for running jobs to save.\n";
    if (ends_within(kStopTimeout) || ends_within(more_time()) ||
        (send(SIGKILL) && ends_within(kStopTimeout)))
      return true;
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot stop the process that holds ", lock.string(),
      "; run `vlactl down` as its user, on the machine where it was started"));
}

// Has the coordinator do that and stop, if it has a Slurm pool.
absl::Status GiveBackAllocations(const Home& home) {
  VLA_ASSIGN_OR_RETURN(v1::SlurmState state, ReadSlurmState(home));
  if (!state.has_pool()) return absl::OkStatus();
  if (const pid_t pid = LiveHolder(home.server_lock()).value_or(0);
      pid > 0 && kill(pid, kGiveBackSignal) == 0) {
    kill(pid, SIGCONT);
    if (!state.allocations().empty())
      std::cerr << "Waiting for jobs to save, to give Slurm its nodes back.\n";
    const absl::Time deadline =
        absl::Now() + TimeToSave(state.pool()) + kStopTimeout;
    while ((FileLock::Holder(home.server_lock()) == pid || IsDying(pid)) &&
           absl::Now() < deadline)
      absl::SleepFor(kStartPollInterval);
    VLA_ASSIGN_OR_RETURN(state, ReadSlurmState(home));
  }
  if (state.allocations().empty()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "the coordinator has stopped without giving all nodes back; see ",
      home.server_log().string(), ", and run `scancel ",
      absl::StrJoin(state.allocations(), " "), "`"));
}

// A coordinator reads slurm.yaml at its start. Its allocations outlive it.
absl::Status StopIfPoolChanged(const Home& home,
                               const std::optional<v1::SlurmPool>& pool) {
  VLA_ASSIGN_OR_RETURN(const v1::SlurmState state, ReadSlurmState(home));
  if (google::protobuf::util::MessageDifferencer::Equals(
          state.pool(), pool.value_or(v1::SlurmPool())))
    return absl::OkStatus();
  if (!pool) {
    if (const absl::Status given = GiveBackAllocations(home); !given.ok())
      std::cerr << "Warning: " << given.message() << ".\n";
  } else if (!pool->local_worker()) {
    VLA_RETURN_IF_ERROR(Stop(home.worker_lock()).status());
  }
  return Stop(home.server_lock()).status();
}

}  // namespace

absl::StatusOr<LocalCluster> StartLocalCluster(Client& client,
                                               const Options& options) {
  const Home& home = client.home();
  VLA_RETURN_IF_ERROR(RefuseIfManaged(home));
  VLA_RETURN_IF_ERROR(home.Create());
  VLA_ASSIGN_OR_RETURN(const FileLock lock,
                       FileLock::Acquire(home.control_lock()));
  LocalCluster cluster;
  VLA_ASSIGN_OR_RETURN(cluster.pool, ReadSlurmPool(home));
  const bool with_worker = !cluster.pool || cluster.pool->local_worker();
  if (!with_worker &&
      (options.slots || options.labels || options.run_commands)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--slots, --labels and --run-commands are for a worker on this "
        "machine, and there is none; change the pool's keys in ",
        SlurmPoolFile(home).string(), ", or add local_worker: true"));
  }
  VLA_RETURN_IF_ERROR(StopIfPoolChanged(home, cluster.pool));
  if (const std::optional<pid_t> pid = LiveHolder(home.server_lock())) {
    cluster.server_pid = *pid;
  } else {
    VLA_ASSIGN_OR_RETURN(cluster.server_pid, StartServer(home, options));
    cluster.started_anything = true;
  }
  v1::ServerPorts ports;
  VLA_RETURN_IF_ERROR(ReadJsonFile(home.ports_file(), ports));
  VLA_RETURN_IF_ERROR(CheckUnchanged("--port", options.port, ports.port()));
  VLA_RETURN_IF_ERROR(
      CheckUnchanged("--http-port", options.http_port, ports.http_port()));
  cluster.address = LoopbackAddress(ports.port());
  cluster.http_url = "http://" + LoopbackAddress(ports.http_port());
  if (!with_worker) return cluster;

  VLA_ASSIGN_OR_RETURN(cluster.worker, RunningWorker(client));
  if (!cluster.worker) {
    VLA_ASSIGN_OR_RETURN(cluster.worker, StartWorker(client, options));
    cluster.started_anything = true;
  }
  VLA_RETURN_IF_ERROR(
      CheckUnchanged("--slots", options.slots, cluster.worker->slots_size()));
  const bool runs_commands =
      cluster.worker->commands() == v1::WorkerIdentity::COMMANDS_OF_ALL;
  if (options.run_commands.value_or(runs_commands) != runs_commands ||
      (options.labels && absl::StrJoin(*options.labels, ",") !=
                             absl::StrJoin(cluster.worker->labels(), ","))) {
    return absl::FailedPreconditionError(
        "the worker is running with other --labels or --run-commands; to "
        "change that, run `vlactl down` first");
  }
  return cluster;
}

absl::Status ChangeSharing(Client& client,
                           const std::optional<v1::Sharing>& sharing) {
  const Home& home = client.home();
  VLA_RETURN_IF_ERROR(RefuseIfManaged(home));
  VLA_RETURN_IF_ERROR(home.Create());
  // No coordinator would start again.
  VLA_RETURN_IF_ERROR(ReadSlurmPool(home).status());
  const auto restart =
      [&](const std::optional<v1::Sharing>& wanted) -> absl::Status {
    {
      VLA_ASSIGN_OR_RETURN(const FileLock lock,
                           FileLock::Acquire(home.control_lock()));
      VLA_RETURN_IF_ERROR(wanted ? WriteJsonFile(home.sharing_file(), *wanted)
                                 : RemoveAll(home.sharing_file()));
      VLA_RETURN_IF_ERROR(Stop(home.server_lock()).status());
    }
    return StartLocalCluster(client, {}).status();
  };
  std::optional<v1::Sharing> before(std::in_place);
  if (!ReadJsonFile(home.sharing_file(), *before).ok()) before.reset();
  absl::Status status = restart(sharing);
  if (!status.ok()) restart(before).IgnoreError();
  return status;
}

absl::StatusOr<bool> StopLocalCluster(Client& client) {
  const Home& home = client.home();
  if (!Exists(home.root())) return false;
  VLA_RETURN_IF_ERROR(RefuseIfManaged(home));
  VLA_ASSIGN_OR_RETURN(const FileLock lock,
                       FileLock::Acquire(home.control_lock()));
  // The worker goes first, and needs a coordinator to record its jobs' work. If
  // none will start, stopping is still what was asked for.
  if (LiveHolder(home.worker_lock()) && !LiveHolder(home.server_lock()) &&
      StartServer(home, {}).ok()) {
    RunningWorker(client).IgnoreError();
  }
  VLA_ASSIGN_OR_RETURN(const bool had_worker, Stop(home.worker_lock(), [&] {
                         return JobsTimeToStop(client);
                       }));
  // Only a coordinator gives allocations back.
  if (const auto state = ReadSlurmState(home);
      state.ok() && !state->allocations().empty() &&
      Exists(SlurmPoolFile(home)) && !LiveHolder(home.server_lock())) {
    StartServer(home, {}).IgnoreError();
  }
  const bool had_server = LiveHolder(home.server_lock()).has_value();
  const absl::Status given_back = GiveBackAllocations(home);
  VLA_RETURN_IF_ERROR(Stop(home.server_lock()).status());
  VLA_RETURN_IF_ERROR(given_back);
  return had_worker || had_server;
}

}  // namespace vla
