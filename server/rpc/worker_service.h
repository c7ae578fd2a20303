#ifndef VLA_SERVER_RPC_WORKER_SERVICE_H_
#define VLA_SERVER_RPC_WORKER_SERVICE_H_

#include "proto/worker.grpc.pb.h"
#include "server/rpc/driver.h"
#include "server/rpc/tokens.h"

namespace vla {

// Connects workers' streams to the driver. A stream costs no thread.
class WorkerService final : public v1::WorkerService::CallbackService {
 public:
  WorkerService(Driver& driver, const Tokens& tokens)
      : driver_(driver), tokens_(tokens) {}

  grpc::ServerBidiReactor<v1::WorkerMessage, v1::WorkerOrders>* Attach(
      grpc::CallbackServerContext* context) override;

 private:
  Driver& driver_;
  const Tokens& tokens_;
};

}  // namespace vla

#endif  // VLA_SERVER_RPC_WORKER_SERVICE_H_
