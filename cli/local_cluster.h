// Starting and stopping the coordinator and the worker of a state folder.
#ifndef VLA_CLI_LOCAL_CLUSTER_H_
#define VLA_CLI_LOCAL_CLUSTER_H_

#include <sys/types.h>

#include <optional>
#include <string>

#include "cli/client.h"
#include "cli/commands.h"
#include "proto/slurm.pb.h"
#include "proto/state.pb.h"

namespace vla {

struct LocalCluster {
  std::string address;
  std::string http_url;
  pid_t server_pid = 0;
  // With a Slurm pool there is none, unless that asks for it.
  std::optional<v1::WorkerIdentity> worker;
  std::optional<v1::SlurmPool> pool;
  bool started_anything = false;
};

// Starts whatever is missing, and returns once the worker has registered.
// Refuses ports or slots that differ from those of a part that is running.
// Restarts a coordinator whose slurm.yaml has changed.
absl::StatusOr<LocalCluster> StartLocalCluster(Client& client,
                                               const Options& options);

// Opens the cluster to other machines, or with nothing closes it. Only the
// coordinator restarts, so training goes on. A failure changes nothing.
absl::Status ChangeSharing(Client& client,
                           const std::optional<v1::Sharing>& sharing);

// Lets running jobs save, gives Slurm its nodes back, and returns once the
// processes are gone. False if none was running.
absl::StatusOr<bool> StopLocalCluster(Client& client);

}  // namespace vla

#endif  // VLA_CLI_LOCAL_CLUSTER_H_
