#include "common/base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

namespace vla {
namespace {

std::vector<std::string> ChildEnvironment(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.environment.contains(text.substr(0, text.find('=')))) {
      entries.push_back(text);
    }
  }
  for (const auto& [name, value] : command.environment) {
    if (value) entries.push_back(absl::StrCat(name, "=", *value));
  }
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

absl::StatusOr<pid_t> Spawn(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Copies above the targets, so that no dup2 overwrites a later one's source.
  const int first_unused =
      std::max(3, static_cast<int>(command.outputs.size()) + 1);
  std::vector<Descriptor> copies;
  for (const int fd : command.outputs) {
    copies.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, first_unused));
    if (!copies.back().valid()) return FileError("start", command.arguments[0]);
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(),
                                     static_cast<int>(copies.size()));
  }
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  // What we inherited, such as a shell's pipe, must not outlive us in a daemon.
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    if (fd >= first_unused) posix_spawn_file_actions_addclose(&actions, fd);
  }
  if (!command.working_dir.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, command.working_dir.c_str());
  }

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  constexpr int16_t kResetSignals =
      POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  posix_spawnattr_setflags(&attributes, command.detach
                                            ? kResetSignals | POSIX_SPAWN_SETSID
                                            : kResetSignals);

  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = ChildEnvironment(command);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, arguments[0].c_str(), &actions, &attributes,
                   Pointers(arguments).data(), Pointers(environment).data());
  if (error == 0) return pid;
  return absl::ErrnoToStatus(error, "cannot start " + arguments[0]);
}

int ExitStatus::code() const {
  return WIFSIGNALED(status_) ? 128 + WTERMSIG(status_) : WEXITSTATUS(status_);
}

bool ExitStatus::KilledBy(int signal) const {
  return WIFSIGNALED(status_) && WTERMSIG(status_) == signal;
}

std::string ExitStatus::Describe() const {
  if (!WIFSIGNALED(status_)) return absl::StrCat("exited with status ", code());
  const int signal = WTERMSIG(status_);
  return absl::StrCat("was killed by signal ", signal, " (",
                      signal == SIGKILL ? "SIGKILL" : strsignal(signal), ")");
}

ExitStatus WaitForExit(pid_t pid) {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return ExitStatus(status);
}

std::optional<ExitStatus> PollForExit(pid_t pid) {
  int status = 0;
  if (waitpid(pid, &status, WNOHANG) != pid) return std::nullopt;
  return ExitStatus(status);
}

int SignalSession(pid_t leader, int signal) {
  int count = 0;
  // A whole group is signalled at once, so none of it can fork and slip away.
  if (getpgrp() != leader) kill(-leader, signal);
  for (const auto& entry : fs::directory_iterator("/proc")) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(entry.path().filename().native(), &pid) &&
        pid != getpid() && getsid(pid) == leader) {
      kill(pid, signal);
      ++count;
    }
  }
  return count;
}

void LowerPriority(pid_t leader) {
  // About a tenth of a busy core. The lowest priority would all but starve.
  constexpr int kNiceness = 10;
  setpriority(PRIO_PGRP, leader, kNiceness);
  // Where the kernel groups by session, niceness alone counts only within one.
  const auto group =
      OpenFile(absl::StrCat("/proc/", leader, "/autogroup"), O_WRONLY);
  const std::string text = absl::StrCat(kNiceness);
  // It takes one such change in 100 ms.
  for (int tries = 0; group.ok() && tries < 10; ++tries) {
    if (write(group->get(), text.data(), text.size()) >= 0 || errno != EAGAIN)
      break;
    absl::SleepFor(absl::Milliseconds(25));
  }
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  gethostname(name.data(), HOST_NAME_MAX);
  return name[0] == '\0' ? "localhost" : name.data();
}

void RaiseDescriptorLimit() {
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

bool IsDying(pid_t pid) {
  const std::string status =
      ReadFile(absl::StrCat("/proc/", pid, "/status"), 1 << 20).value_or("");
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view line : absl::StrSplit(status, '\n')) {
    fields.insert(absl::StrSplit(line, absl::MaxSplits(":\t", 1)));
  }
  const bool only_a_zombie =
      fields["State"].starts_with('Z') && fields["Threads"] == "1";
  if (status.empty() || only_a_zombie) return false;
  uint64_t pending = 0;
  const bool killed = absl::SimpleHexAtoi(fields["ShdPnd"], &pending) &&
                      (pending >> (SIGKILL - 1) & 1) != 0;
  return killed || !fields.contains("VmSize");
}

absl::StatusOr<Captured> CaptureOutput(std::vector<std::string> arguments) {
  VLA_ASSIGN_OR_RETURN(Pipe pipe, Pipe::Make());
  VLA_ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.arguments = std::move(arguments),
             .outputs = {pipe.write_end.get(), STDERR_FILENO}}));
  pipe.write_end.Reset();
  std::string output;
  std::array<char, 4096> block;
  for (ssize_t size = 0;
       (size = TEMP_FAILURE_RETRY(
            read(pipe.read_end.get(), block.data(), block.size()))) > 0;) {
    output.append(block.data(), size);
  }
  return Captured{WaitForExit(pid), std::move(output)};
}

absl::StatusOr<Pipe> Pipe::Make() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a pipe");
  }
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

fs::path SiblingProgram(std::string_view name) {
  return fs::read_symlink("/proc/self/exe").parent_path() / name;
}

sigset_t BlockSignals(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

}  // namespace vla
