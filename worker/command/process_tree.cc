#include "worker/command/process_tree.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <iostream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace vla {
namespace {

void KillChildren() {
  const std::string line = absl::StrCat("\nPPid:\t", getpid(), "\n");
  for (const auto& entry : fs::directory_iterator("/proc")) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(entry.path().filename().native(), &pid) &&
        absl::StrContains(
            ReadFile(entry.path() / "status", 1 << 20).value_or(""), line)) {
      // A whole group at once, so that none of it can fork and slip away.
      kill(getpgid(pid) == pid ? -pid : pid, SIGKILL);
    }
  }
}

}  // namespace

int ProcessTree::Become(std::span<char*> arguments) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  constexpr int kThirdOutput = 3;
  dup2(kThirdOutput, kReportDescriptor);
  close(kThirdOutput);
  execvp(arguments[0], arguments.data());
  std::cerr << "cannot start " << arguments[0] << ": " << std::strerror(errno)
            << '\n';
  return kCannotRun;
}

absl::Status ProcessTree::Start(Command command) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // The link still leads to this program after an upgrade has replaced it.
  command.arguments.insert(command.arguments.begin(),
                           {"/proc/self/exe", kBecomeArgument});
  VLA_ASSIGN_OR_RETURN(pid_, Spawn(command));
  return absl::OkStatus();
}

std::optional<ExitStatus> ProcessTree::Poll() const {
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended == pid_) return ExitStatus(status);
  }
  return std::nullopt;
}

void ProcessTree::KillAll() const {
  if (pid_ == 0) return;
  // Each death makes its children ours.
  do {
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    KillChildren();
  } while (TEMP_FAILURE_RETRY(waitpid(-1, nullptr, 0)) > 0);
}

}  // namespace vla
