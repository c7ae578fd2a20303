#include <ATen/Parallel.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

#include "common/base/message_socket.h"
#include "common/base/text.h"
#include "worker/nn/exceptions.h"
#include "worker/rank/commands.h"
#include "worker/serve/policy_server.h"
#include "worker/train/device.h"

namespace vla {
namespace {

absl::StatusOr<TrainedPolicy> Load(const v1::ServeOrders& orders) {
  VLA_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                       Checkpoint::Open(orders.checkpoint(), orders.weights()));
  v1::Job job = checkpoint.manifest().job();
  const v1::Resources::Device present =
      at::hasCUDA() ? v1::Resources::CUDA : v1::Resources::CPU;
  job.mutable_resources()->set_device(
      orders.device() == v1::Resources::AUTO ? present : orders.device());
  job.mutable_resources()->set_threads(at::get_num_threads());
  VLA_ASSIGN_OR_RETURN(const at::Device device,
                       SetUpDevice(job, /*gpu_index=*/0));
  return TrainedPolicy::Load(checkpoint, device, orders.dataset());
}

// Returns only if it cannot start.
absl::Status ServeFor(const MessageSocket& parent, v1::ServeOrders orders) {
  VLA_ASSIGN_OR_RETURN(const TrainedPolicy policy, Load(orders));
  VLA_ASSIGN_OR_RETURN(const auto server, ServePolicy(policy, orders));
  v1::ServeReport report;
  report.set_url(server->url());
  report.set_port(server->port());
  report.set_step(policy.manifest().step());
  report.set_device(policy.device().str());
  report.set_metadata(PolicyMetadata(policy).dump());
  VLA_RETURN_IF_ERROR(parent.Send(report, MessageSocket::Wait::kYes));
  parent.Receive(orders, MessageSocket::Wait::kYes);
  std::_Exit(0);
}

}  // namespace

int Serve() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const MessageSocket parent{Descriptor(3)};
  v1::ServeOrders orders;
  if (parent.Receive(orders, MessageSocket::Wait::kYes) !=
      MessageSocket::Received::kMessage)
    return 2;
  const absl::Status failure =
      Guarded([&] { return ServeFor(parent, orders); });
  v1::ServeReport report;
  report.set_error_code(failure.raw_code());
  report.set_error(Printable(failure.message()));
  parent.Send(report, MessageSocket::Wait::kYes).IgnoreError();
  return 1;
}

}  // namespace vla
