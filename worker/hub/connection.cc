#include "worker/hub/connection.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/text.h"

namespace vla {
namespace {

// In a row, with no progress.
constexpr int kTries = 5;
constexpr int64_t kMaxPageBytes = 100'000'000;
// The Hub counts requests over five minutes.
constexpr int kLongestWaitSeconds = 300;

using Receiver = std::function<bool(std::string_view)>;

size_t Receive(char* bytes, size_t /*one*/, size_t size, void* receiver) {
  return (*static_cast<Receiver*>(receiver))({bytes, size})
             ? size
             : CURL_WRITEFUNC_ERROR;
}

// Of a Link header, whose entries are such as `<URL>; rel="next"`.
std::string NextLink(std::string_view header) {
  for (const std::string_view entry : absl::StrSplit(header, '<')) {
    if (absl::StrContains(entry, "rel=\"next\""))
      return std::string(entry.substr(0, entry.find('>')));
  }
  return "";
}

}  // namespace

std::string PercentEncoded(std::string_view text, bool keep_slashes) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~", c) ||
        (keep_slashes && c == '/')) {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

HubConnection::HubConnection(const HubSettings& settings)
    : settings_(settings), curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  const int64_t seconds = absl::ToInt64Seconds(settings.timeout);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "vlactl");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  // libcurl keeps the token from any other host, port or protocol.
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  if (!settings.certificates.empty())
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificates.c_str());
}

int64_t HubConnection::ResponseCode() const {
  int64_t code = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::string HubConnection::Header(const char* name) const {
  curl_header* header = nullptr;
  return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &header) ==
                 CURLHE_OK
             ? header->value
             : "";
}

absl::Status HubConnection::Refusal() const {
  const int64_t code = ResponseCode();
  const std::string answer =
      absl::StrCat(settings_.endpoint, " answers ", code);
  if (code == 404) {
    return absl::NotFoundError(
        answer + (Header("X-Error-Code") == "RevisionNotFound"
                      ? ": it has no such revision"
                      : ". Check the name; if the repository is private, set "
                        "HF_TOKEN where the worker runs"));
  }
  if (code == 401 || code == 403) {
    return absl::PermissionDeniedError(absl::StrCat(
        answer, ". Check the name; if the repository is private or gated, ",
        settings_.token.empty() ? "set HF_TOKEN where the worker runs"
                                : "give the worker's token access to it"));
  }
  return code == 408 || code == 429 || code >= 500
             ? absl::UnavailableError(answer)
             : absl::FailedPreconditionError(answer);
}

absl::Status HubConnection::Try(const std::string& url, int64_t& offset,
                                Sink sink) {
  CURL* curl = curl_.get();
  const bool authorized =
      !settings_.token.empty() && url.starts_with(settings_.endpoint + "/");
  const std::string range = absl::StrCat(offset, "-");
  absl::Status status;
  bool begun = false;
  const auto succeeded = [&] {
    return ResponseCode() == 200 || ResponseCode() == 206;
  };
  Receiver receiver = [&](std::string_view bytes) {
    if (!succeeded()) return false;
    if (!std::exchange(begun, true) && ResponseCode() == 200) offset = 0;
    status = sink(offset, bytes);
    offset += std::ssize(bytes);
    return status.ok();
  };
  std::array<char, CURL_ERROR_SIZE> error = {};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER,
                   authorized ? settings_.token.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_RANGE, offset > 0 ? range.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  VLA_RETURN_IF_ERROR(status);
  if (result == CURLE_OK || result == CURLE_WRITE_ERROR)
    return succeeded() ? absl::OkStatus() : Refusal();
  return absl::UnavailableError(absl::StrCat(
      "cannot download from ", settings_.endpoint, " (HF_ENDPOINT): ",
      Printable(error[0] ? error.data() : curl_easy_strerror(result))));
}

absl::Status HubConnection::Download(const std::string& url, int64_t offset,
                                     Sink sink) {
  if (!std::ranges::all_of(settings_.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "HF_TOKEN has a character that no token has; copy it again");
  }
  int64_t furthest = offset;
  for (int failures = 0;;) {
    absl::Status status = Try(url, offset, sink);
    if (offset > furthest) failures = 0;
    furthest = std::max(furthest, offset);
    if (!absl::IsUnavailable(status) || ++failures == kTries) return status;
    absl::Duration delay = settings_.retry_delay * (1 << (failures - 1));
    if (int seconds = 0; absl::SimpleAtoi(Header("Retry-After"), &seconds)) {
      delay = absl::Seconds(std::min(seconds, kLongestWaitSeconds));
    } else if (ResponseCode() == 429) {
      delay *= 20;
    }
    absl::SleepFor(delay);
  }
}

absl::StatusOr<HubConnection::Page> HubConnection::GetPage(
    const std::string& url) {
  Page page;
  VLA_RETURN_IF_ERROR(
      Download(url, 0, [&](int64_t offset, std::string_view bytes) {
        page.body.resize(offset);
        page.body += bytes;
        if (offset <= kMaxPageBytes) return absl::OkStatus();
        return absl::FailedPreconditionError("an answer exceeds the limit of " +
                                             FormatBytes(kMaxPageBytes));
      }));
  page.next = NextLink(Header("Link"));
  return page;
}

}  // namespace vla
