#ifndef VLA_WORKER_WEIGHTS_FILLING_H_
#define VLA_WORKER_WEIGHTS_FILLING_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/nn/module.h"
#include "worker/weights/tensor_slice.h"

namespace vla {

// Where each of a model's tensors gets its first values.
class Filling {
 public:
  // `fills` are as in Matching, and cover those that were added before.
  // `source` is for errors.
  void Add(const StoredTensors& fills, const std::string& source);
  bool Touches(const std::string& name) const { return fills_.contains(name); }

  // Fills a slice of each of the model's tensors, one at a time, and reads no
  // more than that. What no file covers gets the values of
  // Module::Initialize(), and nothing else is initialised. Refuses a parameter
  // that is not finite.
  absl::Status Apply(const nn::Module& model, const TensorSlices& slices,
                     uint64_t seed, absl::FunctionRef<void()> after_each) const;
  // The same for all of a model that has memory.
  absl::Status Apply(const nn::Module& model, uint64_t seed,
                     absl::FunctionRef<void()> after_each) const;

  // How much of the model comes from files, and which tensors do not.
  std::string Describe(const nn::Module& model) const;

 private:
  struct Fill {
    StoredTensor stored;
    std::string source;
  };
  // From the last that covers the whole tensor, if any does.
  std::vector<Fill> VisibleFills(const nn::Weight& weight) const;

  absl::Status FillSlice(const nn::Weight& weight, const TensorSlice& slice,
                         uint64_t seed) const;

  std::map<std::string, std::vector<Fill>> fills_;
};

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_FILLING_H_
