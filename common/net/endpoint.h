// Where a coordinator listens, and how to get in.
#ifndef VLA_COMMON_NET_ENDPOINT_H_
#define VLA_COMMON_NET_ENDPOINT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace vla {

// In every coordinator's certificate. Clients trust that one certificate, and
// not the name by which they reach it.
inline constexpr char kCertificateName[] = "vlactl";

struct Endpoint {
  // HOST:PORT.
  std::string address;
  std::string secret;
  // In PEM. With one, the connection has TLS; without, it stays on loopback.
  std::string certificate = {};
  // By which other hosts know the coordinator; empty unless it is shared.
  std::string public_host = {};
};

// A token is its secret. On a shared cluster a dot and the certificate follow,
// so that it is all that a new machine needs.
std::string TokenText(const std::string& secret,
                      const std::string& certificate);
absl::StatusOr<Endpoint> MakeEndpoint(const std::string& address,
                                      std::string_view token);

// From VLA_TOKEN, or the file that VLA_TOKEN_FILE names. Empty if neither is
// set.
absl::StatusOr<std::string> TokenFromEnvironment();

// The IPv4 address from which this machine would send to `host`.
absl::StatusOr<std::string> OwnAddressTowards(const std::string& host);

// A host's name or IPv4 address, with no port.
bool IsPlainHost(std::string_view text);

// "127.0.0.1:PORT".
std::string LoopbackAddress(int port);

}  // namespace vla

#endif  // VLA_COMMON_NET_ENDPOINT_H_
