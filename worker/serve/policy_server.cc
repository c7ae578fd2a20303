#include "worker/serve/policy_server.h"

#include <cmath>
#include <iostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/nn/exceptions.h"
#include "worker/serve/action_stream.h"
#include "worker/serve/presets.h"

namespace vla {
namespace {

double MillisecondsSince(absl::Time start) {
  return absl::ToDoubleMilliseconds(absl::Now() - start);
}

bool SameProportions(const at::Tensor& picture, int64_t height, int64_t width) {
  const double ratio = static_cast<double>(picture.size(0) * width) /
                       static_cast<double>(picture.size(1) * height);
  return std::abs(ratio - 1) < 0.05;
}

// One client's requests.
class PolicyConversation {
 public:
  // `steps` is that of ClientFit.
  PolicyConversation(const TrainedPolicy& policy, v1::ServeOrders orders,
                     ObservationReader reader, int steps)
      : policy_(policy),
        orders_(std::move(orders)),
        reader_(std::move(reader)),
        steps_(steps),
        stream_(policy.model().execution()) {}

  absl::StatusOr<std::string> operator()(std::string_view message) {
    return Guarded([&] { return Answer(message); });
  }

 private:
  absl::StatusOr<std::string> Answer(std::string_view message) {
    const absl::Time received = absl::Now();
    VLA_ASSIGN_OR_RETURN(const Request request, DecodeRequest(message));
    VLA_ASSIGN_OR_RETURN(const Observation observation, reader_.Read(request));
    if (!previous_ms_) WarnOfStretching(observation);
    if (const auto reset = request.find("reset"); reset != request.end()) {
      VLA_ASSIGN_OR_RETURN(const at::Tensor flag,
                           WithContext(reset->second.numbers, "reset"));
      if (flag.any().item<bool>()) {
        stream_ = ActionStream(policy_.model().execution());
        history_.clear();
        requests_ = 0;
      }
    }

    const absl::Time started = absl::Now();
    Reply reply;
    if (policy_.PredictsActions()) {
      VLA_ASSIGN_OR_RETURN(reply.actions, Act(observation));
    } else {
      reply.images =
          policy_.PredictViews(observation, orders_.seed(), orders_.pictures());
    }
    reply.policy_ms = MillisecondsSince(started);
    reply.server_ms = MillisecondsSince(received);
    reply.previous_ms = std::exchange(previous_ms_, reply.server_ms);
    return EncodeReply(reply);
  }

  absl::StatusOr<at::Tensor> Act(const Observation& observation) {
    const uint64_t seed = DeriveSeed("serving", {requests_++});
    policy_.Remember(observation, history_);
    const at::Tensor actions =
        stream_.Next(policy_.Predict({&history_, 1}, {&seed, 1})[0]);
    if (!actions.isfinite().all().item<bool>()) {
      return absl::OutOfRangeError(
          "the policy gave no finite actions; check the observation's units");
    }
    return actions.narrow(0, 0, steps_);
  }

  // openpi's clients often pad their pictures to a square, and training did
  // not.
  void WarnOfStretching(const Observation& observation) const {
    for (const v1::Feature& input : policy_.inputs()) {
      if (!input.has_camera()) continue;
      const at::Tensor& picture = observation.tensors.at(input.name());
      const auto [height, width] = policy_.PictureSize(input);
      const v1::Feature::Camera& stored = input.camera();
      const bool resized_for_us =
          picture.size(0) == height && picture.size(1) == width;
      if (resized_for_us ||
          SameProportions(picture, stored.height(), stored.width()))
        continue;
      std::cerr << absl::StrFormat(
          "warning: %s comes as %dx%d, but was recorded as %dx%d. Send it "
          "neither cropped nor padded.\n",
          Printable(input.name()), picture.size(1), picture.size(0),
          stored.width(), stored.height());
    }
  }

  const TrainedPolicy& policy_;
  v1::ServeOrders orders_;
  ObservationReader reader_;
  int steps_;
  ActionStream stream_;
  History history_;
  uint64_t requests_ = 0;
  std::optional<double> previous_ms_;
};

absl::StatusOr<ClientFit> FitToClient(const TrainedPolicy& policy,
                                      const v1::ServeOrders& orders) {
  ClientFit fit = {.steps = policy.model().execution().action_steps};
  VLA_ASSIGN_OR_RETURN(fit.reading.map, ParseKeyMap(orders.map()));
  if (orders.has_prompt()) {
    if (!policy.ReadsInstruction()) {
      return absl::InvalidArgumentError(
          "this model reads no instruction; leave out --prompt");
    }
    fit.reading.prompt = orders.prompt();
  }
  if (!orders.has_preset()) return fit;
  return WithContext(FitToPreset(orders.preset(), policy, std::move(fit)),
                     "--preset " + orders.preset());
}

}  // namespace

nlohmann::ordered_json PolicyMetadata(const TrainedPolicy& policy,
                                      const v1::ServeOrders& orders) {
  using Json = nlohmann::ordered_json;
  Json inputs = Json::object();
  for (const v1::Feature& input : policy.inputs()) {
    if (input.has_text()) {
      inputs["prompt"] = Json::array();
      continue;
    }
    inputs[input.name()] =
        input.has_camera()
            ? Json{input.camera().height(), input.camera().width(), 3}
            : Json::array({input.vector().width()});
  }
  Json metadata = {{"step", policy.manifest().step()},
                   {"fps", policy.robot().fps()},
                   {"inputs", inputs}};
  if (!policy.PredictsActions()) {
    metadata["views"] = policy.Views();
    return metadata;
  }
  const ClientFit fit = FitToClient(policy, orders).value();
  const Execution execution = policy.model().execution();
  const auto& names = policy.action().names();
  metadata.update(
      {{"action_horizon", fit.steps},
       {"action_dim", policy.action().width()},
       {"action_names", std::vector<std::string>(names.begin(), names.end())},
       {"history", execution.history},
       {"temporal_ensembling", execution.ensemble_coeff.has_value()}});
  for (const auto& [feature, keys] : fit.reading.map)
    metadata["keys"][feature] = keys;
  return metadata;
}

absl::StatusOr<std::unique_ptr<WebSocketServer>> ServePolicy(
    const TrainedPolicy& policy, const v1::ServeOrders& orders) {
  VLA_ASSIGN_OR_RETURN(const ClientFit fit, FitToClient(policy, orders));
  VLA_ASSIGN_OR_RETURN(ObservationReader reader,
                       ObservationReader::Create(policy.inputs(), fit.reading));
  for (const std::string& line : fit.warnings)
    std::cerr << "Warning: " << line << '\n';
  std::string greeting;
  nlohmann::ordered_json::to_msgpack(PolicyMetadata(policy, orders), greeting);
  return WebSocketServer::Start(
      {.host = orders.host(),
       .port = orders.port(),
       .api_key = orders.api_key(),
       .greeting = std::move(greeting),
       .conversation =
           PolicyConversation(policy, orders, std::move(reader), fit.steps)});
}

}  // namespace vla
