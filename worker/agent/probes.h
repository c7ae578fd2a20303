// What a container's manager asks a worker over HTTP.
#ifndef VLA_WORKER_AGENT_PROBES_H_
#define VLA_WORKER_AGENT_PROBES_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace vla {

// Answers /healthz and /readyz until it is destroyed: 200, or 503 with the
// check's message. It needs no token, and tells nothing of jobs.
class ProbeServer {
 public:
  // Called from other threads.
  using Check = std::function<absl::Status()>;

  static absl::StatusOr<std::unique_ptr<ProbeServer>> Start(
      const std::string& address, int port, Check healthy, Check ready);
  explicit ProbeServer(std::unique_ptr<httplib::Server> bound);
  ~ProbeServer();

 private:
  std::unique_ptr<httplib::Server> server_;
  std::thread thread_;
};

}  // namespace vla

#endif  // VLA_WORKER_AGENT_PROBES_H_
