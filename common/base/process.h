// Starting other programs. Arguments never pass through a shell.
#ifndef VLA_COMMON_BASE_PROCESS_H_
#define VLA_COMMON_BASE_PROCESS_H_

#include <sys/types.h>

#include <csignal>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/files.h"

namespace vla {

struct Command {
  // The program, looked up in PATH unless it has a slash, and its arguments.
  std::vector<std::string> arguments = {};
  // Changes to this process's environment. No value removes the variable.
  std::map<std::string, std::optional<std::string>> environment = {};
  // Descriptors 1, 2 and so on of the child. Empty shares our 1 and 2. The
  // child gets no others, and reads /dev/null.
  std::vector<int> outputs = {};
  // Gives the child a session of its own, out of the terminal's reach.
  bool detach = false;
  // Empty shares ours.
  fs::path working_dir = {};
};

// The child starts with no signal blocked or ignored.
absl::StatusOr<pid_t> Spawn(const Command& command);

// How a child ended, from the status of waitpid(2).
class ExitStatus {
 public:
  explicit ExitStatus(int wait_status) : status_(wait_status) {}

  // 128 and the signal's number if it was killed, as in a shell.
  int code() const;
  bool KilledBy(int signal) const;
  // "exited with status 1", "was killed by signal 9 (SIGKILL)".
  std::string Describe() const;

 private:
  int status_;
};

ExitStatus WaitForExit(pid_t pid);
std::optional<ExitStatus> PollForExit(pid_t pid);

// Sends `signal` to every process in the session that `leader` began, but for
// the caller, and returns their number.
int SignalSession(pid_t leader, int signal);

// Makes a detached child, its threads and its children yield to other work.
void LowerPriority(pid_t leader);

// Whether any process, a child or not, has a SIGKILL pending or is on its way
// out. Until that is over, it still holds its locks and ports.
bool IsDying(pid_t pid);

struct Captured {
  ExitStatus status;
  std::string output;
};

// Runs a program to its end. It shares our standard error.
absl::StatusOr<Captured> CaptureOutput(std::vector<std::string> arguments);

struct Pipe {
  static absl::StatusOr<Pipe> Make();

  Descriptor read_end;
  Descriptor write_end;
};

// Also the name of the worker that `vlactl up` starts.
std::string HostName();

// As far as this process may.
void RaiseDescriptorLimit();

// The program `name` in the folder of the running one.
fs::path SiblingProgram(std::string_view name);

// Blocks the signals in this thread and in all that it starts later, and
// returns them for sigwait(3) or signalfd(2).
sigset_t BlockSignals(std::initializer_list<int> signals);

}  // namespace vla

#endif  // VLA_COMMON_BASE_PROCESS_H_
