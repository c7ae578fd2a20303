// The words of English descriptions and requests. Any bytes will do.
#ifndef VLA_WORKER_ROOMS_WORDING_H_
#define VLA_WORKER_ROOMS_WORDING_H_

#include <string>
#include <string_view>

#include "common/base/random.h"

namespace vla::rooms {

// "coffee table", of "A low, black coffee table with steel legs."
std::string KindOf(std::string_view desc);

// Its kind, after up to two of the words that stand before that.
std::string RequestFrom(std::string_view desc, RandomStream& random);

// PMS: the share of the request's words that are substrings of `desc`, in any
// case. 0 for a request with no words.
double PromptMatch(std::string_view request, std::string_view desc);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_WORDING_H_
