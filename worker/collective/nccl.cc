#define USE_C10D_NCCL
#include <arpa/inet.h>
#include <ifaddrs.h>

#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "worker/collective/backends.h"

namespace vla {

c10::intrusive_ptr<c10d::Backend> MakeNcclBackend(
    const c10::intrusive_ptr<c10d::Store>& store,
    const Membership& membership) {
  // NCCL chooses by interface, and would prefer any other to loopback.
  if (ifaddrs* interfaces = nullptr; getifaddrs(&interfaces) == 0) {
    for (const ifaddrs* entry = interfaces; entry != nullptr;
         entry = entry->ifa_next) {
      const auto* address =
          reinterpret_cast<const sockaddr_in*>(entry->ifa_addr);
      if (address != nullptr && address->sin_family == AF_INET &&
          address->sin_addr.s_addr == inet_addr(membership.host.c_str())) {
        setenv("NCCL_SOCKET_IFNAME",
               (std::string("=") + entry->ifa_name).c_str(), /*replace=*/0);
      }
    }
    freeifaddrs(interfaces);
  }
  // Reductions should not queue behind the backward pass that they overlap.
  auto options =
      c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = kCollectiveTimeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, membership.rank,
                                                     membership.size, options);
}

}  // namespace vla
