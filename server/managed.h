// A coordinator that a service manager runs, in place of `vlactl up`.
#ifndef VLA_SERVER_MANAGED_H_
#define VLA_SERVER_MANAGED_H_

#include <string>

#include "common/net/home.h"

namespace vla {

// Marks the state folder, so that vlactl starts and stops nothing in it, and
// shares the cluster at `share`, which is HOST:PORT, or if that is empty does
// not. `listen` is the address to bind. Hold the coordinator's lock.
absl::Status ManageHome(const Home& home, const std::string& share,
                        const std::string& listen);

}  // namespace vla

#endif  // VLA_SERVER_MANAGED_H_
