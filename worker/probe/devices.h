// What LibTorch can do on this host, for `vlactl version` and `vlactl doctor`.
#ifndef VLA_WORKER_PROBE_DEVICES_H_
#define VLA_WORKER_PROBE_DEVICES_H_

#include <string>

#include "worker/data/records.h"

namespace vla {

// {flavour, libtorch, cuda, checkpoint_format}. Needs no driver.
Record DescribeEngine();

// Multiplies matrices on every visible GPU. {gpus} is their number.
absl::StatusOr<Record> ProbeGpus();

// Sums a tensor between two processes, on "cpu" or "cuda". With no `address`
// this is rank 0, and starts rank 1 as `vla-rank collective DEVICE ADDRESS`.
absl::StatusOr<Record> ProbeCollective(const std::string& device,
                                       const std::string& address);

}  // namespace vla

#endif  // VLA_WORKER_PROBE_DEVICES_H_
