#ifndef VLA_WORKER_COMMAND_PROCESS_TREE_H_
#define VLA_WORKER_COMMAND_PROCESS_TREE_H_

#include <sys/types.h>

#include <optional>
#include <span>

#include "common/base/process.h"

namespace vla {

// A trainer, with all that it starts. This process adopts their orphans, so not
// even one that begins a session of its own gets away. It may have no other
// children.
class ProcessTree {
 public:
  // The first argument of this program when it is to call Become().
  static constexpr char kBecomeArgument[] = "--become";
  // The exit status if the trainer cannot be run, as in a shell.
  static constexpr int kCannotRun = 127;
  // Where the trainer finds its command's third output. Behind a launcher that
  // closes it, a low number would soon be one of the trainer's own files.
  static constexpr int kReportDescriptor = 200;

  // Replaces a new child by the trainer, which gets a process group of its own
  // and dies with its parent. Returns the exit status if that fails.
  // REQUIRES: a null pointer follows `arguments`.
  static int Become(std::span<char*> arguments);

  ProcessTree() = default;
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree() { KillAll(); }

  absl::Status Start(Command command);
  // Of the trainer; 0 before the start.
  pid_t pid() const { return pid_; }

  // Collects the processes that have ended, and tells if the trainer has.
  std::optional<ExitStatus> Poll() const;
  // Returns once none is left.
  void KillAll() const;

 private:
  pid_t pid_ = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_COMMAND_PROCESS_TREE_H_
