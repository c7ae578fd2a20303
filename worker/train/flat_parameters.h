#ifndef VLA_WORKER_TRAIN_FLAT_PARAMETERS_H_
#define VLA_WORKER_TRAIN_FLAT_PARAMETERS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "proto/job.pb.h"
#include "worker/nn/module.h"

namespace vla {

// Lays the trainable parameters end to end in one tensor, so that reducing,
// clipping and updating them take a few large operations. Gradients and
// optimizer state are tensors of the same layout.
class FlatParameters {
 public:
  // The flat size is a multiple of this.
  static constexpr int64_t kRowSize = 1024;

  struct Entry {
    std::string name;
    at::Tensor parameter;
    // [begin, end) includes padding, which stays zero. Entries adjoin.
    int64_t begin;
    int64_t end;
    double lr;
    double weight_decay;
  };

  // See Model::GroupOf().
  using DefaultGroup =
      std::function<v1::OptimizerSettings::Group(const nn::Weight&)>;

  // Freezes what the settings' groups freeze, and moves the other parameters
  // into values(). Their contents are lost: fill them afterwards.
  // Refuses a group that matches nothing.
  static absl::StatusOr<FlatParameters> Adopt(
      const nn::Module& model, const v1::OptimizerSettings& settings,
      const DefaultGroup& default_group = nullptr);

  // The last to be used in a forward pass is first, as backward reaches them.
  const std::vector<Entry>& entries() const { return entries_; }
  const at::Tensor& values() const { return values_; }

  // The entry's part of `flat`, with its parameter's shape and strides.
  static at::Tensor View(const at::Tensor& flat, const Entry& entry);

 private:
  std::vector<Entry> entries_;
  at::Tensor values_;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_FLAT_PARAMETERS_H_
