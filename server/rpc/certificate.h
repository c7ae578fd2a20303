#ifndef VLA_SERVER_RPC_CERTIFICATE_H_
#define VLA_SERVER_RPC_CERTIFICATE_H_

#include <string>

#include "common/net/home.h"

namespace vla {

// In PEM.
struct Certificate {
  std::string certificate;
  std::string key;
};

// Reads the state folder's, or first makes one that signs itself.
absl::StatusOr<Certificate> EnsureCertificate(const Home& home);

}  // namespace vla

#endif  // VLA_SERVER_RPC_CERTIFICATE_H_
