#include "cli/client.h"

#include <optional>

#include "absl/time/clock.h"
#include "common/base/file_lock.h"
#include "common/net/version.h"

namespace vla {
namespace {

constexpr absl::Duration kRetryInterval = absl::Milliseconds(100);
constexpr absl::Duration kCallTimeout = absl::Seconds(60);

}  // namespace

void Client::SetDeadline(grpc::ClientContext& context) {
  context.set_deadline(absl::ToChronoTime(absl::Now() + kCallTimeout));
}

absl::StatusOr<Endpoint> Client::FindEndpoint() const {
  if (is_local()) {
    if (FileLock::Holder(home_.server_lock())) return home_.ReadEndpoint();
    if (Exists(home_.managed_file())) {
      return absl::UnavailableError(
          absl::StrCat("no coordinator is running in ", home_.root().string(),
                       "; its service manager starts it"));
    }
    return absl::UnavailableError(
        absl::StrCat("no coordinator is running in ", home_.root().string(),
                     "; `vlactl up` starts it, and its jobs go on"));
  }
  VLA_ASSIGN_OR_RETURN(const std::string token, TokenFromEnvironment());
  return MakeEndpoint(server_,
                      token.empty() ? home_.ReadToken().value_or("") : token);
}

absl::Status Client::Retry(
    absl::Duration patience,
    absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> attempt) {
  if (!stub_) {
    VLA_ASSIGN_OR_RETURN(endpoint_, FindEndpoint());
  }
  std::optional<absl::Time> away_since;
  while (true) {
    if (!stub_) stub_ = v1::Coordinator::NewStub(OpenChannel(endpoint_));
    grpc::ClientContext context;
    Authorize(context, endpoint_.secret);
    AnnounceVersion(context);
    absl::Status status = FromGrpc(attempt(*stub_, context));
    // gRPC's own answer to a call that the other end does not know.
    if (absl::IsUnimplemented(status) && status.message().empty()) {
      return absl::UnimplementedError(absl::StrCat(
          "the coordinator at ", endpoint_.address,
          " is older than this client, release ", OwnVersion().release(),
          ", and cannot do that. Upgrade it, and restart it with `vlactl down` "
          "and `vlactl up`."));
    }
    // A coordinator that shuts down cancels the calls that it has.
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status))
      return status;
    stub_.reset();

    if (!away_since || std::exchange(heard_, false)) away_since = absl::Now();
    absl::StatusOr<Endpoint> endpoint = FindEndpoint();
    if (absl::Now() - *away_since >= patience) {
      VLA_RETURN_IF_ERROR(endpoint.status());
      return absl::UnavailableError(absl::StrCat(
          "cannot reach a coordinator at ", endpoint_.address,
          endpoint_.certificate.empty()
              ? ". This token works on loopback only; for another machine, an "
                "admin runs `vlactl share` and makes a new one. ("
              : ". Check the address, and that the token is of that cluster. (",
          status.message(), ")"));
    }
    if (endpoint.ok()) endpoint_ = *std::move(endpoint);
    absl::SleepFor(kRetryInterval);
  }
}

absl::StatusOr<v1::JobStatus> Client::GetJob(const std::string& job) {
  v1::JobRequest request;
  request.set_job(job);
  return Call(&Stub::GetJob, request);
}

}  // namespace vla
