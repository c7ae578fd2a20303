#ifndef VLA_COMMON_NET_HOME_H_
#define VLA_COMMON_NET_HOME_H_

#include <string>
#include <utility>

#include "common/base/files.h"
#include "common/net/endpoint.h"

namespace vla {

// The state folder of one cluster.
class Home {
 public:
  // VLA_HOME, or ~/.local/state/vla.
  static Home FromEnvironment();
  explicit Home(fs::path root) : root_(std::move(root)) {}

  const fs::path& root() const { return root_; }
  fs::path database() const { return root_ / "state.db"; }
  fs::path token_file() const { return root_ / "token"; }
  fs::path tokens_file() const { return root_ / "tokens.json"; }
  fs::path sharing_file() const { return root_ / "sharing.json"; }
  fs::path certificate_file() const { return root_ / "certificate.pem"; }
  fs::path key_file() const { return root_ / "key.pem"; }
  fs::path ports_file() const { return root_ / "server.json"; }
  fs::path worker_choices_file() const { return root_ / "worker.json"; }
  fs::path default_output_dir() const { return root_ / "jobs"; }
  // While it exists, a service manager runs the cluster, and vlactl does not.
  fs::path managed_file() const { return root_ / "managed"; }
  fs::path server_lock() const { return root_ / "server.lock"; }
  fs::path worker_lock() const { return root_ / "worker.lock"; }
  // Held while `up` or `down` is at work.
  fs::path control_lock() const { return root_ / "control.lock"; }
  fs::path server_log() const { return root_ / "server.log"; }
  fs::path worker_log() const { return root_ / "worker.log"; }

  // Makes the folder if it is missing, for its owner alone.
  absl::Status Create() const;

  absl::StatusOr<std::string> ReadToken() const;
  // Makes a token if there is none, and leaves it readable by its owner alone.
  absl::StatusOr<std::string> EnsureToken() const;

  // Of the coordinator that last ran here.
  absl::StatusOr<Endpoint> ReadEndpoint() const;

 private:
  fs::path root_;
};

}  // namespace vla

#endif  // VLA_COMMON_NET_HOME_H_
