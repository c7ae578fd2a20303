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

// A new one, which signs itself.
absl::StatusOr<Certificate> MakeCertificate();

// Whether both parts are whole, and belong together.
bool KeyFits(const Certificate& pair);

// Reads the state folder's, or first makes one.
absl::StatusOr<Certificate> EnsureCertificate(const Home& home);

}  // namespace vla

#endif  // VLA_SERVER_RPC_CERTIFICATE_H_
