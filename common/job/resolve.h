// From a job as it was written to the job that runs.
#ifndef VLA_COMMON_JOB_RESOLVE_H_
#define VLA_COMMON_JOB_RESOLVE_H_

#include <vector>

#include "common/job/schema.h"
#include "proto/job.pb.h"

namespace vla {

// `job` with its defaults written out, so that a later release with other
// defaults still runs it the same way. Idempotent.
v1::Job WithDefaults(v1::Job job);

// Everything that breaks the schema's rules, defaults taken into account.
std::vector<Problem> CheckJob(const v1::Job& job);

// What breaks the rules that the fields of any message declare.
std::vector<Problem> CheckRules(const Message& message);

}  // namespace vla

#endif  // VLA_COMMON_JOB_RESOLVE_H_
