#ifndef VLA_CLI_CLIENT_H_
#define VLA_CLI_CLIENT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "common/net/channel.h"
#include "common/net/home.h"
#include "proto/coordinator.grpc.pb.h"

namespace vla {

// Talks to one coordinator, and rides out its restart.
class Client {
 public:
  using Stub = v1::Coordinator::Stub;
  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&,
                                        Response*);

  // An empty `server` means the cluster of `home`. The token is VLA_TOKEN, or
  // else the home's.
  Client(Home home, std::string server)
      : home_(std::move(home)), server_(std::move(server)) {}

  const Home& home() const { return home_; }
  // Of the last call.
  const std::string& address() const { return endpoint_.address; }
  bool is_local() const { return server_.empty(); }

  // Runs `attempt`, with a new context each time, until it ends with anything
  // but a lost connection, or the coordinator has been away for `patience`.
  absl::Status Retry(
      absl::Duration patience,
      absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> attempt);

  // For a streaming attempt: the coordinator is there, so patience starts anew.
  void Heard() { heard_ = true; }

  // Every call is safe to repeat.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method,
                                const Request& request,
                                absl::Duration patience = absl::Seconds(5)) {
    Response response;
    VLA_RETURN_IF_ERROR(
        Retry(patience, [&](Stub& stub, grpc::ClientContext& context) {
          SetDeadline(context);
          return (stub.*method)(&context, request, &response);
        }));
    return response;
  }

  absl::StatusOr<v1::JobStatus> GetJob(const std::string& job);

 private:
  static void SetDeadline(grpc::ClientContext& context);
  absl::StatusOr<Endpoint> FindEndpoint() const;

  Home home_;
  std::string server_;
  Endpoint endpoint_;
  std::unique_ptr<Stub> stub_;
  bool heard_ = false;
};

}  // namespace vla

#endif  // VLA_CLI_CLIENT_H_
