#ifndef VLA_COMMON_JOB_RESULTS_H_
#define VLA_COMMON_JOB_RESULTS_H_

#include <string>
#include <vector>

#include "proto/progress.pb.h"

namespace vla {

// The few values that say most, in one line: "success_rate 0.8 (0.67 to 0.89),
// reward 0.8". NAME_low, NAME_high and NAME_baseline stand beside NAME.
std::string Headline(const v1::EvaluationResult& result);

// The names of those values, without what stands beside them.
std::vector<std::string> HeadlineNames(const v1::EvaluationResult& result);

}  // namespace vla

#endif  // VLA_COMMON_JOB_RESULTS_H_
