// sbatch, squeue and scancel. No argument passes through a shell.
#ifndef VLA_SERVER_SLURM_SLURM_CLIENT_H_
#define VLA_SERVER_SLURM_SLURM_CLIENT_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "common/base/files.h"
#include "proto/coordinator.pb.h"
#include "proto/slurm.pb.h"

namespace vla {

struct SlurmJob {
  std::string name;
  // Without `slots`.
  v1::Allocation allocation;
};

// The same for all pools with GPUs, and for all without. It becomes the program
// that its arguments name, so that Slurm's signals reach the worker itself.
std::string BatchScript(const v1::SlurmPool& pool);

// Where each allocation writes ID.log.
fs::path AllocationLogs(const v1::SlurmPool& pool);

// All of sbatch's arguments, for a worker that joins `server`.
std::vector<std::string> SbatchArguments(const v1::SlurmPool& pool,
                                         const std::string& name,
                                         const fs::path& script,
                                         const std::string& server);

// The jobs whose names begin with `prefix`, from what List() has squeue print.
std::vector<SlurmJob> ParseQueue(std::string_view listing,
                                 std::string_view prefix);

// An error is one printable line, with what the program said.
class SlurmClient {
 public:
  static constexpr absl::Duration kUsualTimeout = absl::Seconds(60);

  // A call ends at `timeout`, or once `stop` is notified.
  explicit SlurmClient(const absl::Notification& stop,
                       absl::Duration timeout = kUsualTimeout)
      : stop_(stop), timeout_(timeout) {}

  // Returns the job's id. The token travels in the job's environment, which
  // Slurm shows no other user.
  absl::StatusOr<std::string> Submit(std::vector<std::string> arguments,
                                     const std::string& token) const;
  // This user's jobs whose names begin with `prefix`, oldest first.
  absl::StatusOr<std::vector<SlurmJob>> List(std::string_view prefix) const;
  // By its name, which unlike an id no other job will ever have.
  absl::Status Cancel(const std::string& name) const;

 private:
  // Returns its standard output.
  absl::StatusOr<std::string> Run(
      const std::string& program, std::vector<std::string> arguments,
      const std::vector<std::pair<std::string, std::string>>& variables) const;

  const absl::Notification& stop_;
  absl::Duration timeout_;
};

}  // namespace vla

#endif  // VLA_SERVER_SLURM_SLURM_CLIENT_H_
