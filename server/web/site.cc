#include "server/web/site.h"

#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "server/rpc/access.h"
#include "server/rpc/passes.h"
#include "server/web/page_files.h"
#include "server/web/page_json.h"

namespace vla {
namespace {

std::string MediaPurpose(std::string_view job_id) {
  return absl::StrCat("media of ", job_id);
}

// One to two hours ahead, so that a video's address changes seldom.
absl::Time MediaExpiry() {
  return absl::UnixEpoch() +
         absl::Floor(absl::Now() - absl::UnixEpoch(), absl::Hours(1)) +
         absl::Hours(2);
}

int HttpStatus(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    default:
      return 500;
  }
}

std::string_view PageFileType(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "text/html; charset=utf-8";
}

absl::StatusOr<HttpResponse> ReadPageFile(std::string_view path) {
  const std::string_view name =
      path == "/" ? "index.html" : absl::StripPrefix(path, "/");
  for (const PageFile& file : PageFiles()) {
    if (file.name == name)
      return HttpResponse{200, PageFileType(name), std::string(file.content)};
  }
  return absl::NotFoundError("there is nothing here; the page is at /");
}

}  // namespace

HttpResponse Site::Answer(const HttpRequest& request) const {
  absl::StatusOr<HttpResponse> response = Route(request);
  if (response.ok()) return *std::move(response);
  return {.status = HttpStatus(response.status().code()),
          .body = absl::StrCat(response.status().message(), "\n")};
}

absl::StatusOr<HttpResponse> Site::Route(const HttpRequest& request) const {
  std::string_view path = request.path;
  if (path == "/healthz") return HttpResponse{.body = "ok\n"};

  // Another site can point its own name at this port, and have a browser on
  // this machine read for it. Such a request carries that name.
  const std::string host = HostOf(request.host);
  if (path == "/metrics") {
    if (!request.from_this_machine || !IsLoopback(host))
      VLA_RETURN_IF_ERROR(Viewer(request).status());
    return HttpResponse{200, "text/plain; version=0.0.4; charset=utf-8",
                        render_metrics_()};
  }
  if (!IsLoopback(host) && !IsIpAddress(host) && !names_.contains(host)) {
    return absl::PermissionDeniedError(absl::StrCat(
        "the coordinator does not go by the name ", Quoted(host),
        ". Use its IP address, or start vla-server with --http_url and the "
        "page's address."));
  }

  if (absl::ConsumePrefix(&path, "/media/")) return ReadMedia(path);
  if (!absl::ConsumePrefix(&path, "/api/")) return ReadPageFile(path);
  VLA_ASSIGN_OR_RETURN(std::string json, ReadApi(path, request));
  return HttpResponse{200, "application/json", std::move(json)};
}

absl::StatusOr<v1::Token> Site::Viewer(const HttpRequest& request) const {
  absl::StatusOr<v1::Token> caller =
      Authenticate(tokens_, request.authorization);
  if (!caller.ok()) {
    return absl::UnauthenticatedError(
        "the token is missing, wrong, revoked or too old. `vlactl open` gives "
        "one for the page; otherwise send a viewer's as the header "
        "`Authorization: Bearer TOKEN`.");
  }
  VLA_RETURN_IF_ERROR(MayCall(*caller, "/vla.v1.Coordinator/GetJob"));
  return caller;
}

absl::StatusOr<std::string> Site::ReadApi(std::string_view topic,
                                          const HttpRequest& request) const {
  const std::string_view offered =
      absl::StripPrefix(request.authorization, "Bearer ");
  std::optional<std::string> holder =
      PassHolder(tokens_, offered, kPagePurpose, absl::Now());
  const bool has_pass = holder.has_value();
  if (!has_pass) {
    VLA_ASSIGN_OR_RETURN(const v1::Token viewer, Viewer(request));
    holder = viewer.name();
  }
  // So that a browser need keep no token that can do more. A pass gets no
  // longer life.
  if (topic == "pass") {
    return JsonText(has_pass ? std::string(offered)
                             : MakePagePass(tokens_, *holder));
  }
  // A video's element sends no header, and a cookie would go to every port.
  if (absl::ConsumePrefix(&topic, "media-pass/")) {
    return JsonText(
        MakePass(tokens_, *holder, MediaPurpose(topic), MediaExpiry()));
  }
  return data_.Read(topic, request);
}

absl::StatusOr<HttpResponse> Site::ReadMedia(std::string_view path) const {
  const std::vector<std::string> parts =
      absl::StrSplit(path, absl::MaxSplits('/', 3));
  int64_t evaluation = 0;
  if (parts.size() != 4 || !absl::SimpleAtoi(parts[2], &evaluation))
    return absl::NotFoundError("there is no such file");
  if (!PassHolder(tokens_, parts[1], MediaPurpose(parts[0]), absl::Now())) {
    return absl::PermissionDeniedError(
        "this address no longer works; the job's page has a new one");
  }
  return data_.Media(parts[0], evaluation, parts[3]);
}

}  // namespace vla
