#include "server/web/page_address.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/net/address.h"

namespace vla {

absl::Status PageAddress::Check() const {
  if (!IsIpAddress(listen)) {
    return absl::InvalidArgumentError(
        "--http_listen takes an IP address without a port, such as 0.0.0.0, "
        "and not " +
        Quoted(listen));
  }
  if (public_url.empty()) return absl::OkStatus();
  if ((public_url.starts_with("http://") ||
       public_url.starts_with("https://")) &&
      !HostOf(public_url).empty() && Printable(public_url) == public_url &&
      public_url.find_first_of(" #?@") == std::string::npos)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--http_url takes an address such as https://runs.example.org, and not " +
      Quoted(public_url));
}

std::string PageAddress::Url(int port) const {
  if (!public_url.empty())
    return std::string(absl::StripSuffix(public_url, "/"));
  std::string host = listen;
  if (listen == "0.0.0.0" || listen == "::")
    host = shared_at.empty() ? "127.0.0.1" : HostOf(shared_at);
  if (absl::StrContains(host, ':')) host = "[" + host + "]";
  return absl::StrCat("http://", host, ":", port);
}

std::set<std::string> PageAddress::Names() const {
  std::set<std::string> names = {HostOf(HostName()), HostOf(public_url),
                                 HostOf(shared_at)};
  names.erase("");
  return names;
}

}  // namespace vla
