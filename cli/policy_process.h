#ifndef VLA_CLI_POLICY_PROCESS_H_
#define VLA_CLI_POLICY_PROCESS_H_

#include <sys/types.h>

#include <string>

#include "absl/strings/ascii.h"
#include "cli/commands.h"
#include "common/base/message_socket.h"
#include "proto/serving.pb.h"

namespace vla {

// A vla-rank that holds a trained model. It ends when `socket` closes.
struct PolicyProcess {
  pid_t pid;
  MessageSocket socket;
  v1::PolicyReport report = {};
};

// Starts `vla-rank COMMAND` and waits for its report, or its error.
absl::StatusOr<PolicyProcess> StartPolicyProcess(
    const std::string& command, const google::protobuf::MessageLite& orders);

// With what `serve` and `predict` have in common.
template <typename Orders>
Orders PolicyOrders(const Options& options) {
  Orders orders;
  if (!options.dataset.empty()) orders.set_dataset(options.dataset);
  if (!options.weights.empty()) {
    orders.set_weights(options.weights == "ema" ? v1::Weights::EMA
                                                : v1::Weights::TRAINED);
  }
  v1::Resources::Device device = v1::Resources::AUTO;
  if (v1::Resources::Device_Parse(absl::AsciiStrToUpper(options.device),
                                  &device))
    orders.set_device(device);
  if (options.seed) orders.set_seed(*options.seed);
  *orders.mutable_pictures() = options.pictures;
  return orders;
}

}  // namespace vla

#endif  // VLA_CLI_POLICY_PROCESS_H_
