#ifndef VLA_SERVER_RPC_WORKER_SERVICE_H_
#define VLA_SERVER_RPC_WORKER_SERVICE_H_

#include "proto/worker.grpc.pb.h"
#include "server/rpc/driver.h"

namespace vla {

// Connects workers' streams to the driver. A stream costs no thread.
class WorkerService final : public v1::WorkerService::CallbackService {
 public:
  explicit WorkerService(Driver& driver) : driver_(driver) {}

  grpc::ServerBidiReactor<v1::WorkerMessage, v1::WorkerOrders>* Attach(
      grpc::CallbackServerContext* context) override;

 private:
  Driver& driver_;
};

}  // namespace vla

#endif  // VLA_SERVER_RPC_WORKER_SERVICE_H_
