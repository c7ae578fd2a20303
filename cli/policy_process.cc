#include "cli/policy_process.h"

#include <unistd.h>

#include <utility>

#include "common/base/process.h"

namespace vla {

absl::StatusOr<PolicyProcess> StartPolicyProcess(
    const std::string& command, const google::protobuf::MessageLite& orders) {
  VLA_ASSIGN_OR_RETURN(auto sockets, MessageSocket::MakePair());
  VLA_RETURN_IF_ERROR(sockets.first.Send(orders, MessageSocket::Wait::kYes));
  VLA_ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.arguments = {SiblingProgram("vla-rank"), command},
             .outputs = {STDERR_FILENO, STDERR_FILENO,
                         MessageSocket(std::move(sockets.second)).fd()},
             .detach = true}));
  PolicyProcess process = {pid, std::move(sockets.first)};
  v1::PolicyReport& report = process.report;
  const bool reported =
      process.socket.Receive(report, MessageSocket::Wait::kYes) ==
      MessageSocket::Received::kMessage;
  if (reported && !report.has_error()) return process;
  const ExitStatus status = WaitForExit(pid);
  if (!reported) return absl::AbortedError("vla-rank " + status.Describe());
  return absl::Status(static_cast<absl::StatusCode>(report.error_code()),
                      report.error());
}

}  // namespace vla
