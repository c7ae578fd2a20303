#include "cli/client.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "common/base/file_lock.h"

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
    return absl::UnavailableError(
        absl::StrCat("no coordinator is running in ", home_.root().string(),
                     "; `vlactl up` starts it, and its jobs go on"));
  }
  if (const char* given = std::getenv("VLA_TOKEN"); given && *given) {
    const std::string token(absl::StripAsciiWhitespace(given));
    if (std::ranges::all_of(token, absl::ascii_isgraph))
      return Endpoint{server_, token};
    return absl::InvalidArgumentError(
        "VLA_TOKEN has characters that no token has");
  }
  return Endpoint{server_, home_.ReadToken().value_or("")};
}

absl::Status Client::Retry(
    absl::Duration patience,
    absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> attempt) {
  if (!stub_) {
    VLA_ASSIGN_OR_RETURN(endpoint_, FindEndpoint());
  }
  std::optional<absl::Time> away_since;
  while (true) {
    if (!stub_)
      stub_ = v1::Coordinator::NewStub(OpenChannel(endpoint_.address));
    grpc::ClientContext context;
    Authorize(context, endpoint_.token);
    absl::Status status = FromGrpc(attempt(*stub_, context));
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
          ". It listens on loopback only; from another machine, use an SSH "
          "tunnel. (",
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
