// The processes of `vlactl serve` and `vlactl predict`.
#include <ATen/Parallel.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "common/base/message_socket.h"
#include "common/base/text.h"
#include "worker/nn/exceptions.h"
#include "worker/rank/commands.h"
#include "worker/rank/local_job.h"
#include "worker/serve/model_kind.h"
#include "worker/serve/policy_server.h"
#include "worker/serve/prediction.h"
#include "worker/train/device.h"

namespace vla {
namespace {

struct Opened {
  Checkpoint checkpoint;
  at::Device device;
  ModelKind kind;
};

template <typename Orders>
absl::StatusOr<Opened> OpenFor(const Orders& orders) {
  VLA_ASSIGN_OR_RETURN(Checkpoint checkpoint,
                       Checkpoint::Open(orders.checkpoint(), orders.weights()));
  v1::Job job = checkpoint.manifest().job();
  const v1::Resources::Device present =
      at::hasCUDA() ? v1::Resources::CUDA : v1::Resources::CPU;
  job.mutable_resources()->set_device(
      orders.device() == v1::Resources::AUTO ? present : orders.device());
  job.mutable_resources()->set_threads(at::get_num_threads());
  VLA_ASSIGN_OR_RETURN(const at::Device device,
                       SetUpDevice(job, /*gpu_index=*/0));
  VLA_ASSIGN_OR_RETURN(const ModelKind kind, KindOf(checkpoint));
  VLA_RETURN_IF_ERROR(CheckOrders(orders, kind));
  return Opened{std::move(checkpoint), device, kind};
}

// Returns only if it cannot start.
absl::Status ServeFor(const MessageSocket& parent, v1::ServeOrders& orders) {
  VLA_ASSIGN_OR_RETURN(const Opened opened, OpenFor(orders));
  VLA_ASSIGN_OR_RETURN(
      const TrainedPolicy policy,
      TrainedPolicy::Load(opened.checkpoint, opened.device, orders.dataset()));
  VLA_ASSIGN_OR_RETURN(const auto server, ServePolicy(policy, orders));
  v1::PolicyReport report;
  report.set_url(server->url());
  report.set_port(server->port());
  report.set_step(policy.manifest().step());
  report.set_device(policy.device().str());
  report.set_metadata(PolicyMetadata(policy, orders).dump());
  VLA_RETURN_IF_ERROR(parent.Send(report, MessageSocket::Wait::kYes));
  parent.Receive(orders, MessageSocket::Wait::kYes);
  std::_Exit(0);
}

absl::StatusOr<v1::DatasetSettings> LocalDataset(
    const v1::DatasetSettings& dataset) {
  v1::Job job;
  *job.mutable_data()->add_datasets() = dataset;
  VLA_ASSIGN_OR_RETURN(
      const LocalJob paths,
      Localize(job, Needed::kData, {}, [](const std::string& line) {
        std::cerr << Printable(line) << '\n';
      }));
  return paths.local.data().datasets(0);
}

absl::StatusOr<Prediction> PredictionOf(const Opened& opened,
                                        const v1::PredictOrders& orders) {
  if (opened.kind == ModelKind::kPictures)
    return PredictViews(opened.checkpoint, opened.device, orders);
  if (orders.has_scene())
    return PredictObject(opened.checkpoint, opened.device, orders,
                         LocalDataset);
  return PredictAnswer(opened.checkpoint, opened.device, orders);
}

absl::Status PredictFor(const MessageSocket& parent,
                        v1::PredictOrders& orders) {
  VLA_ASSIGN_OR_RETURN(const Opened opened, OpenFor(orders));
  VLA_ASSIGN_OR_RETURN(const Prediction prediction,
                       PredictionOf(opened, orders));
  v1::PolicyReport report;
  report.set_step(opened.checkpoint.manifest().step());
  report.set_prediction(prediction.dump(-1, ' ', /*ensure_ascii=*/false,
                                        Prediction::error_handler_t::replace));
  return parent.Send(report, MessageSocket::Wait::kYes);
}

template <typename Orders>
int Obey(absl::Status (*work)(const MessageSocket&, Orders&)) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const MessageSocket parent{Descriptor(3)};
  Orders orders;
  if (parent.Receive(orders, MessageSocket::Wait::kYes) !=
      MessageSocket::Received::kMessage)
    return 2;
  const absl::Status status = Guarded([&] { return work(parent, orders); });
  if (status.ok()) return 0;
  v1::PolicyReport report;
  report.set_error_code(status.raw_code());
  report.set_error(Printable(status.message()));
  parent.Send(report, MessageSocket::Wait::kYes).IgnoreError();
  return 1;
}

}  // namespace

int Serve() { return Obey(ServeFor); }

int Predict() { return Obey(PredictFor); }

}  // namespace vla
