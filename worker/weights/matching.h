// Which of a file's tensors go to which of a model's. Reads names and shapes,
// and values only where a rule is about them.
#ifndef VLA_WORKER_WEIGHTS_MATCHING_H_
#define VLA_WORKER_WEIGHTS_MATCHING_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "proto/pretrained.pb.h"
#include "worker/weights/load_rules.h"
#include "worker/weights/safetensors.h"
#include "worker/weights/stored_tensor.h"

namespace vla {

// `tensors` without wrappers' prefixes, and after the entry's `rename` and
// `into`. Adds to `idle` the keys, such as "rename.0", that changed nothing.
absl::StatusOr<StoredTensors> RenameForEntry(StoredTensors tensors,
                                             const v1::Pretrained& entry,
                                             std::vector<std::string>& idle);

struct Matching {
  // By the model's names. Each goes to the corner of its tensor, which it may
  // not fill.
  StoredTensors fills;
  // The model's that start fresh by a rule.
  std::set<std::string> excused;
  // How many of the file's the rules pass over.
  int passed_over = 0;

  // What no rule allows, sorted. Another file may yet have the missing.
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
  // With the file's shape.
  std::map<std::string, std::vector<int64_t>> resized;

  // The entry's keys, such as "allow_missing.0", that applied to nothing.
  std::vector<std::string> idle;
};

// `file` is from RenameForEntry(). Only the shapes and types of `model` count.
absl::StatusOr<Matching> Match(StoredTensors file, const v1::Pretrained& entry,
                               const LoadRules& rules, const TensorMap& model);

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_MATCHING_H_
