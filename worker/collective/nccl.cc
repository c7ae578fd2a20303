#define USE_C10D_NCCL
#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "worker/collective/backends.h"

namespace vla {

c10::intrusive_ptr<c10d::Backend> MakeNcclBackend(
    const c10::intrusive_ptr<c10d::Store>& store,
    const Membership& membership) {
  // As kCollectiveHost. NCCL would otherwise prefer any other interface.
  setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  // Reductions should not queue behind the backward pass that they overlap.
  auto options =
      c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = kCollectiveTimeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, membership.rank,
                                                     membership.size, options);
}

}  // namespace vla
