#ifndef VLA_COMMON_JOB_BOUNDS_H_
#define VLA_COMMON_JOB_BOUNDS_H_

#include <string>

#include "proto/rules.pb.h"

namespace vla {

// What is wrong with a number under the rule, or nothing.
std::string CheckBounds(double value, const v1::Rule& rule);

}  // namespace vla

#endif  // VLA_COMMON_JOB_BOUNDS_H_
