// A job's `evaluation.best`.
#ifndef VLA_SERVER_CORE_RANKING_H_
#define VLA_SERVER_CORE_RANKING_H_

#include <string_view>

#include "server/core/job_ledger.h"

namespace vla {

// Whether the suite's scheduled results decide when the job stops.
bool DecidesEarlyStop(const v1::Job& job, std::string_view suite);

// Weighs a result: it may make its checkpoint the best, or use up the job's
// patience, which sets `stopped_early`. From then on the best stays as it is,
// so that it does not depend on how far training had run ahead.
// REQUIRES: `evaluation` has succeeded, and its checkpoint is on the shelf.
void Rank(const v1::Evaluation& evaluation, JobLedger& ledger);

}  // namespace vla

#endif  // VLA_SERVER_CORE_RANKING_H_
