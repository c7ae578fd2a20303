// vla-worker, which runs ranks on one host. `vlactl up` starts it.
#include <sys/prctl.h>
#include <unistd.h>

#include <cmath>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/usage.h"
#include "absl/log/absl_log.h"
#include "common/base/file_lock.h"
#include "common/base/process.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/net/daemon_flags.h"
#include "common/net/version.h"
#include "worker/agent/agent.h"
#include "worker/agent/host_cache.h"
#include "worker/agent/probes.h"
#include "worker/agent/slots.h"

ABSL_FLAG(uint16_t, slots, 0,
          "How many ranks can run at once. Default: one for each GPU, or two.");
ABSL_FLAG(std::string, name, "",
          "Default: the host's. In a state folder, a name makes this a further "
          "worker, beside the one that `vlactl up` and `vlactl down` manage.");
ABSL_FLAG(std::string, server, "",
          "HOST:PORT of a shared coordinator, with its token in VLA_TOKEN or "
          "in the file VLA_TOKEN_FILE. Default: that of VLA_HOME.");
ABSL_FLAG(std::vector<std::string>, labels, {},
          "What jobs can ask for in resources.labels, with commas between.");
ABSL_FLAG(std::string, address, "",
          "The IPv4 address at which other hosts' ranks reach this one. "
          "Default: the one that leads to the coordinator.");
ABSL_FLAG(double, grace, 35,
          "Seconds that it stays after SIGTERM, for its jobs to save. A "
          "command job's grace_seconds may make it longer.");
ABSL_FLAG(std::optional<double>, patience, std::nullopt,
          "Seconds that it stays with no coordinator and nothing to do. "
          "Default: for ever.");
ABSL_FLAG(std::string, allocation, "",
          "The id of its Slurm job. Only a coordinator's own batch script "
          "gives this.");
ABSL_FLAG(bool, run_commands, false,
          "Runs every user's command jobs and suites, as this user.");
ABSL_FLAG(uint16_t, http_port, 0,
          "Answers the probes /healthz and /readyz there. Default: nowhere.");
ABSL_FLAG(std::string, http_listen, "127.0.0.1",
          "The address that --http_port is bound to.");

namespace vla {
namespace {

absl::StatusOr<CoordinatorLink::Finder> ChooseCoordinator(const Home& home) {
  const std::string server = absl::GetFlag(FLAGS_server);
  if (server.empty()) return [home] { return home.ReadEndpoint(); };
  VLA_ASSIGN_OR_RETURN(const std::string token, TokenFromEnvironment());
  if (token.empty())
    return absl::InvalidArgumentError(
        "--server needs VLA_TOKEN or VLA_TOKEN_FILE; `vlactl share` prints a "
        "token");
  VLA_ASSIGN_OR_RETURN(Endpoint endpoint, MakeEndpoint(server, token));
  // Ranks run as the same user, and could otherwise read our environment.
  prctl(PR_SET_DUMPABLE, 0);
  return [endpoint = std::move(endpoint)] { return endpoint; };
}

// Rather than hold GPUs that lie idle, the worker of an allocation fails.
absl::Status CheckGrant(const std::vector<v1::Slot>& gpus) {
  const std::optional<SlurmGrant> grant = SlurmGrant::FromEnvironment();
  if (!grant) return absl::OkStatus();
  std::string uuids;
  for (const v1::Slot& gpu : gpus) absl::StrAppend(&uuids, " ", gpu.gpu_uuid());
  ABSL_LOG(INFO) << "from Slurm: " << Counted(CountCores(), "core") << " and "
                 << Counted(std::ssize(gpus), "GPU") << uuids;
  if (absl::GetFlag(FLAGS_allocation).empty()) return absl::OkStatus();
  if (std::ssize(gpus) < grant->CountGpus()) {
    return absl::FailedPreconditionError(
        absl::StrCat("Slurm gave the GPUs ", Quoted(grant->gpus),
                     ", of which nvidia-smi lists ", gpus.size(),
                     "; check the node's driver, and ask for whole GPUs"));
  }
  if (gpus.empty() || VLA_CUDA) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this build cannot use the GPUs; run `./dev build --cuda`");
}

absl::Status RunWithProbes(Agent& agent) {
  const int port = absl::GetFlag(FLAGS_http_port);
  if (port == 0) return agent.Run();
  VLA_ASSIGN_OR_RETURN(const auto probes,
                       ProbeServer::Start(
                           absl::GetFlag(FLAGS_http_listen), port,
                           [&] { return agent.CheckHealthy(); },
                           [&] { return agent.CheckReady(); }));
  return agent.Run();
}

absl::Status Work(const Home& home) {
  const sigset_t signals = Agent::BlockItsSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::string name = absl::GetFlag(FLAGS_name);
  std::optional<FileLock> lock;
  VLA_ASSIGN_OR_RETURN(const CoordinatorLink::Finder find,
                       ChooseCoordinator(home));
  const bool at_home = absl::GetFlag(FLAGS_server).empty();
  if (name.empty() && at_home) {
    VLA_ASSIGN_OR_RETURN(lock,
                         WithContext(FileLock::TryAcquire(home.worker_lock()),
                                     "a further worker needs a --name"));
  }
  if (name.empty()) name = HostName();

  std::vector<v1::Slot> gpus = FindGpus();
  VLA_RETURN_IF_ERROR(CheckGrant(gpus));
  if (!gpus.empty() && !VLA_CUDA) {
    ABSL_LOG(WARNING)
        << "this build cannot use the GPUs; run `./dev build --cuda`";
    gpus.clear();
  }
  VLA_ASSIGN_OR_RETURN(
      const std::vector<v1::Slot> slots,
      MakeSlots(gpus, CountCores(), absl::GetFlag(FLAGS_slots)));
  v1::WorkerIdentity identity;
  identity.set_name(Printable(name));
  identity.set_incarnation(RandomHex(8));
  identity.set_pid(getpid());
  identity.set_release(OwnVersion().release());
  identity.mutable_slots()->Add(slots.begin(), slots.end());
  for (const std::string& label : absl::GetFlag(FLAGS_labels)) {
    if (!IsIdentifier(label))
      return absl::InvalidArgumentError(
          "the label " + Quoted(label) +
          " must have only letters, digits, - and _");
    identity.add_labels(label);
  }
  identity.set_address(absl::GetFlag(FLAGS_address));
  if (!identity.address().empty() &&
      OwnAddressTowards(identity.address()).value_or("") !=
          identity.address()) {
    return absl::InvalidArgumentError(
        "--address must be one of this host's IPv4 addresses");
  }
  identity.set_allocation(Printable(absl::GetFlag(FLAGS_allocation)));
  // Either way it runs as the state folder's owner.
  if (at_home || !identity.allocation().empty())
    identity.set_commands(v1::WorkerIdentity::COMMANDS_OF_OWNER);
  if (absl::GetFlag(FLAGS_run_commands))
    identity.set_commands(v1::WorkerIdentity::COMMANDS_OF_ALL);
  VLA_ASSIGN_OR_RETURN(const v1::HostCache cache,
                       HostCacheFromEnvironment(home));
  Agent agent(find, identity, cache, absl::Seconds(absl::GetFlag(FLAGS_grace)),
              absl::Seconds(absl::GetFlag(FLAGS_patience).value_or(INFINITY)),
              signals);
  return RunWithProbes(agent);
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Offers this host to a cluster.");
  // As vlactl spells it.
  for (char* word : std::span(argv, argc)) {
    if (std::string_view(word) == "--run-commands") word[5] = '_';
  }
  absl::Status status =
      vla::ReadDaemonFlags("vla-worker", std::span(argv, argc));
  if (status.ok()) status = vla::Work(vla::Home::FromEnvironment());
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
