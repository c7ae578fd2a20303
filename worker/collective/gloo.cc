#define USE_C10D_GLOO
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "worker/collective/backends.h"

namespace vla {

c10::intrusive_ptr<c10d::Backend> MakeGlooBackend(
    const c10::intrusive_ptr<c10d::Store>& store,
    const Membership& membership) {
  auto options = c10d::ProcessGroupGloo::Options::create(kCollectiveTimeout);
  options->devices.push_back(
      c10d::ProcessGroupGloo::createDeviceForHostname(membership.host));
  return c10::make_intrusive<c10d::ProcessGroupGloo>(store, membership.rank,
                                                     membership.size, options);
}

}  // namespace vla
