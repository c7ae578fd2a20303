#ifndef VLA_SERVER_WEB_PAGE_ADDRESS_H_
#define VLA_SERVER_WEB_PAGE_ADDRESS_H_

#include <set>
#include <string>

#include "absl/status/status.h"

namespace vla {

// Where the web page is, as vla-server was told.
struct PageAddress {
  // The errors name the flags.
  absl::Status Check() const;
  // For people, with no final slash.
  std::string Url(int port) const;
  // The hosts under which it is served, beside localhost and IP addresses.
  std::set<std::string> Names() const;

  // --http_listen and --http_url.
  std::string listen;
  std::string public_url;
  // HOST:PORT, if the cluster is shared.
  std::string shared_at = {};
};

}  // namespace vla

#endif  // VLA_SERVER_WEB_PAGE_ADDRESS_H_
