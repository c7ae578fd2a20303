// The messages of openpi's protocol: MessagePack, with its own form for arrays.
#ifndef VLA_WORKER_SERVE_OPENPI_MESSAGES_H_
#define VLA_WORKER_SERVE_OPENPI_MESSAGES_H_

#include <ATen/ATen.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace vla {

// One entry of a request.
struct Entry {
  // The error matters only if numbers are wanted.
  absl::StatusOr<at::Tensor> numbers;
  std::optional<std::string> text = {};
};
// The keys of nested maps are joined with "/".
using Request = std::map<std::string, Entry>;

absl::StatusOr<Request> DecodeRequest(std::string_view message);

struct Reply {
  // Float, [steps, width]; or else by view, uint8, [height, width, 3].
  at::Tensor actions = {};
  std::map<std::string, at::Tensor> images = {};
  // In the model, and for the whole request.
  double policy_ms = 0;
  double server_ms = 0;
  // The `server_ms` of the connection's reply before.
  std::optional<double> previous_ms = {};
};

std::string EncodeReply(const Reply& reply);

}  // namespace vla

#endif  // VLA_WORKER_SERVE_OPENPI_MESSAGES_H_
