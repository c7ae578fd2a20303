#include "server/rpc/access.h"

#include <algorithm>
#include <array>

#include "absl/strings/strip.h"
#include "common/job/job_state.h"
#include "common/net/channel.h"

namespace vla {
namespace {

constexpr std::array kReading = std::to_array<std::string_view>(
    {"GetJob", "ListCheckpoints", "ListEpochs", "ListEvaluations", "ListEvents",
     "ListJobs", "ListLogs", "ListSteps", "ListWorkers", "OpenPage",
     "WatchJob"});
constexpr std::array kUsing = std::to_array<std::string_view>(
    {"CancelEvaluation", "CancelJob", "HoldCheckpoint", "PauseJob",
     "ProfileJob", "RemoveJob", "RequestEvaluation", "ResumeJob", "SubmitJob"});

bool Allows(v1::Token::Role role, std::string_view method) {
  if (role == v1::Token::ROLE_ADMIN || method.starts_with("/grpc.health.") ||
      method.starts_with("/grpc.reflection.") || method == kGetVersionMethod)
    return true;
  if (role == v1::Token::ROLE_WORKER)
    return method == "/vla.v1.WorkerService/Attach";
  if (!absl::ConsumePrefix(&method, "/vla.v1.Coordinator/")) return false;
  return std::ranges::count(kReading, method) > 0 ||
         (role == v1::Token::ROLE_USER &&
          std::ranges::count(kUsing, method) > 0);
}

}  // namespace

absl::StatusOr<v1::Token> Authenticate(const Tokens& tokens,
                                       std::string_view authorization) {
  if (absl::ConsumePrefix(&authorization, BearerValue(""))) {
    // Other clients than ours may send the certificate's part too.
    if (auto token =
            tokens.Identify(authorization.substr(0, authorization.find('.'))))
      return *std::move(token);
  }
  return absl::UnauthenticatedError(
      "the token is missing, wrong or revoked. An admin makes one with `vlactl "
      "token create`; give it as VLA_TOKEN, or as the metadata `authorization: "
      "Bearer TOKEN`.");
}

absl::StatusOr<v1::Token> CallerOf(const grpc::ServerContextBase& context,
                                   const Tokens& tokens) {
  const auto& metadata = context.client_metadata();
  // Of several, the first is the one that was let in.
  const auto [offered, end] = metadata.equal_range(kAuthorizationKey);
  return Authenticate(tokens, offered == end
                                  ? ""
                                  : std::string_view(offered->second.data(),
                                                     offered->second.size()));
}

absl::Status MayCall(const v1::Token& caller, std::string_view method) {
  if (Allows(caller.role(), method)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "the token ", caller.name(), " has the role ", RoleName(caller.role()),
      ", which may not do that; ask an admin"));
}

absl::Status MayChange(const v1::Token& caller, const v1::JobStatus& job) {
  if (caller.role() == v1::Token::ROLE_ADMIN || caller.name() == job.owner())
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("job ", job.id(), " belongs to ", job.owner(),
                   ", and only its owner or an admin may change it"));
}

absl::Status MayRevise(const v1::Token& caller, const v1::JobStatus& job,
                       const v1::Job& before, const v1::Job& after) {
  const auto commands = [](const v1::Job& settings) {
    std::vector<std::string> all = {settings.command().SerializeAsString()};
    for (const auto& suite : settings.evaluation().suites()) {
      if (suite.has_command())
        all.push_back(suite.command().SerializeAsString());
    }
    return all;
  };
  if (caller.name() == job.owner() || commands(before) == commands(after))
    return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "the commands of job ", job.id(), " run as those of ", job.owner(),
      ", so nobody else may change them; submit a "
      "job of your own"));
}

}  // namespace vla
