// vla-worker, which runs ranks on one host. `vlactl up` starts it.
#include <unistd.h>

#include <array>
#include <climits>
#include <iostream>
#include <optional>
#include <string>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/log/absl_log.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "common/base/file_lock.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/agent/agent.h"
#include "worker/agent/slots.h"

ABSL_FLAG(uint16_t, slots, 0,
          "How many ranks can run at once. Default: one for each GPU, or two.");
ABSL_FLAG(std::string, name, "",
          "Runs a further worker, under this name, beside the one that "
          "`vlactl up` and `vlactl down` manage.");

namespace vla {
namespace {

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  gethostname(name.data(), HOST_NAME_MAX);
  return name[0] == '\0' ? "localhost" : name.data();
}

absl::Status Work(const Home& home) {
  const sigset_t signals = Agent::BlockItsSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::string name = absl::GetFlag(FLAGS_name);
  std::optional<FileLock> lock;
  if (name.empty()) {
    name = HostName();
    VLA_ASSIGN_OR_RETURN(lock,
                         WithContext(FileLock::TryAcquire(home.worker_lock()),
                                     "a further worker needs a --name"));
  }

  std::vector<v1::Slot> gpus = FindGpus();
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
  identity.mutable_slots()->Add(slots.begin(), slots.end());
  Agent(home, identity, signals).Run();
  return absl::OkStatus();
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("A worker for the cluster in VLA_HOME.");
  absl::ParseCommandLine(argc, argv);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  const absl::Status status = vla::Work(vla::Home::FromEnvironment());
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
