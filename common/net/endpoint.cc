#include "common/net/endpoint.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr char kBegin[] = "-----BEGIN CERTIFICATE-----\n";
constexpr char kEnd[] = "\n-----END CERTIFICATE-----\n";

}  // namespace

std::string TokenText(const std::string& secret,
                      const std::string& certificate) {
  if (certificate.empty()) return secret;
  std::string bytes;
  absl::Base64Unescape(
      absl::StrReplaceAll(certificate, {{kBegin, ""}, {kEnd, ""}, {"\n", ""}}),
      &bytes);
  return absl::StrCat(secret, ".", absl::WebSafeBase64Escape(bytes));
}

absl::StatusOr<Endpoint> MakeEndpoint(const std::string& address,
                                      std::string_view token) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(token, absl::MaxSplits('.', 1));
  Endpoint endpoint = {address, parts.first};
  std::string bytes;
  if (!std::ranges::all_of(token, absl::ascii_isgraph) ||
      !absl::WebSafeBase64Unescape(parts.second, &bytes) ||
      // The certificate begins with its own length.
      (!bytes.empty() &&
       (bytes.size() < 4 ||
        bytes.size() != 4U + static_cast<uint8_t>(bytes[2]) * 256U +
                            static_cast<uint8_t>(bytes[3])))) {
    return absl::InvalidArgumentError(
        "VLA_TOKEN is not a whole token; copy it again, as one line");
  }
  if (bytes.empty()) return endpoint;
  endpoint.certificate = absl::StrCat(
      kBegin,
      absl::StrJoin(
          absl::StrSplit(absl::Base64Escape(bytes), absl::ByLength(64)), "\n"),
      kEnd);
  endpoint.public_host = address.substr(0, address.rfind(':'));
  return endpoint;
}

absl::StatusOr<std::string> TokenFromEnvironment() {
  const char* given = std::getenv("VLA_TOKEN");
  std::string text = given ? given : "";
  if (const char* file = std::getenv("VLA_TOKEN_FILE");
      text.empty() && file && *file) {
    VLA_ASSIGN_OR_RETURN(
        text, WithContext(ReadFile(file, 1 << 14), "VLA_TOKEN_FILE"));
  }
  return std::string(
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
}

absl::StatusOr<std::string> OwnAddressTowards(const std::string& host) {
  addrinfo hints = {};
  hints.ai_family = AF_INET;
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), "9", &hints, &found);
      error != 0) {
    return absl::UnavailableError(
        absl::StrCat("cannot find an IPv4 address of ", Quoted(host), ": ",
                     gai_strerror(error)));
  }
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  // Connecting a datagram socket only chooses the route, and sends nothing.
  const Descriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in own = {};
  socklen_t size = sizeof(own);
  if (connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0) {
    return absl::UnavailableError("there is no route to " + Quoted(host));
  }
  return std::string(inet_ntoa(own.sin_addr));
}

bool IsPlainHost(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-';
  });
}

std::string LoopbackAddress(int port) {
  return absl::StrCat("127.0.0.1:", port);
}

}  // namespace vla
