// Learning the merges of a byte-level BPE.
#ifndef VLA_WORKER_TEXT_BPE_TRAINING_H_
#define VLA_WORKER_TEXT_BPE_TRAINING_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "worker/text/json_fields.h"

namespace vla::text {

// The "model" of a tokenizer.json, from how often each word occurs. It starts
// with all 256 bytes, and merges the commonest pair, of equals that with the
// lowest ids, until there are `vocab_size` tokens or no pair occurs twice.
Json TrainBpe(const absl::flat_hash_map<std::string, int64_t>& word_counts,
              int64_t vocab_size);

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_BPE_TRAINING_H_
