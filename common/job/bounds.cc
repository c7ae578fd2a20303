#include "common/job/bounds.h"

#include <cmath>
#include <string_view>

#include "absl/strings/str_format.h"

namespace vla {

std::string CheckBounds(double value, const v1::Rule& rule) {
  const auto must_be = [&](std::string_view relation, double bound) {
    return absl::StrFormat("must be %s %.10g, not %.10g", relation, bound,
                           value);
  };
  if (!std::isfinite(value)) return "must be a finite number";
  if (rule.has_min() && value < rule.min()) {
    return must_be("at least", rule.min());
  }
  if (rule.has_max() && value > rule.max()) {
    return must_be("at most", rule.max());
  }
  if (rule.has_above() && value <= rule.above()) {
    return must_be("above", rule.above());
  }
  if (rule.has_below() && value >= rule.below()) {
    return must_be("below", rule.below());
  }
  if (rule.has_divisible_by() && std::fmod(value, rule.divisible_by()) != 0) {
    return must_be("a multiple of", rule.divisible_by());
  }
  return "";
}

}  // namespace vla
