#include "common/net/address.h"

#include <arpa/inet.h>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace vla {

std::string HostOf(std::string_view address) {
  if (const size_t scheme = address.find("://");
      scheme != std::string_view::npos) {
    address.remove_prefix(scheme + 3);
  }
  const char* ends = absl::ConsumePrefix(&address, "[") ? "]" : ":/";
  return absl::AsciiStrToLower(address.substr(0, address.find_first_of(ends)));
}

bool IsIpAddress(const std::string& host) {
  in6_addr parsed;
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

bool IsLoopback(const std::string& host) {
  return host == "localhost" || host == "::1" ||
         (IsIpAddress(host) &&
          absl::StripPrefix(host, "::ffff:").starts_with("127."));
}

}  // namespace vla
