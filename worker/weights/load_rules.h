#ifndef VLA_WORKER_WEIGHTS_LOAD_RULES_H_
#define VLA_WORKER_WEIGHTS_LOAD_RULES_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace vla {

// If `from` has a *, it must match the whole name, and the n-th * of `to` takes
// what the n-th of `from` matched, which is as little as possible:
//   {"model.layers.*.mlp.*", "model.layers.*.moe.experts.0.*"}
// Otherwise its first occurrence in the name becomes `to`.
struct Rename {
  // Nothing if it does not match. REQUIRES: `to` has no more * than a `from`
  // that has any.
  std::optional<std::string> Apply(const std::string& name) const;

  std::string from;
  std::string to;
};

// Shell-style, for whole names.
using Patterns = std::vector<std::string>;
bool MatchesAny(const Patterns& patterns, const std::string& name);

// What a model family knows of a file. The members apply in their order. A rule
// that matches nothing is no error, and the job's own patterns win over these.
struct LoadRules {
  // Each applies to the result of those before.
  std::vector<Rename> renames = {};
  // Tensors of one shape that become one, end to end, if the file has them
  // all. Each `from` has a *.
  struct Join {
    std::vector<std::string> from;
    std::string to;
  };
  std::vector<Join> joins = {};
  // The file's tensors whose dimensions are in reverse order.
  Patterns transposed = {};
  // The file's tensors that the model may lack.
  Patterns ignored = {};
  // Names of one tensor. If the file has only one, it serves for both. If the
  // model has only one and the file both, their values must be equal.
  std::vector<std::pair<std::string, std::string>> tied = {};
  // A tensor also fills the one that this renames it to, if the model has that
  // and the file does not. Its shape may differ by the rules below.
  std::vector<Rename> copies = {};

  // The model's tensors that the file may lack. They start fresh.
  Patterns may_be_missing = {};
  // The model's tensors whose shapes may differ from the file's. These start
  // fresh,
  Patterns fresh_if_resized = {};
  // these take the corner that both shapes have, and are fresh elsewhere,
  Patterns overlap_if_resized = {};
  // and these may be larger in the file, if it has only zeros there.
  Patterns zero_padded = {};
};

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_LOAD_RULES_H_
