#ifndef VLA_WORKER_PREFLIGHT_ESTIMATE_H_
#define VLA_WORKER_PREFLIGHT_ESTIMATE_H_

#include "proto/job.pb.h"
#include "worker/data/records.h"

namespace vla {

// What `vlactl plan` prints; docs/cli.md lists the keys. Reads the data sets'
// rows and the model's small files, and gives the model no memory. A host has
// `host_ranks` of the job's ranks, or all if that is 0.
// REQUIRES: `job` is resolved, and its paths are local.
absl::StatusOr<Record> EstimateJob(const v1::Job& job, int host_ranks);

}  // namespace vla

#endif  // VLA_WORKER_PREFLIGHT_ESTIMATE_H_
