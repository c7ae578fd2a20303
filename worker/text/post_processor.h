// The "post_processor" of tokenizer.json: the tokens around a single text.
#ifndef VLA_WORKER_TEXT_POST_PROCESSOR_H_
#define VLA_WORKER_TEXT_POST_PROCESSOR_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/text/json_fields.h"

namespace vla::text {

struct PostProcessor {
  // Refuses ids that are not below `size`.
  static absl::StatusOr<PostProcessor> FromJson(const Json& json, int64_t size);

  std::vector<int64_t> leading;
  std::vector<int64_t> trailing;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_POST_PROCESSOR_H_
