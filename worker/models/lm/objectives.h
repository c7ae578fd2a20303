#ifndef VLA_WORKER_MODELS_LM_OBJECTIVES_H_
#define VLA_WORKER_MODELS_LM_OBJECTIVES_H_

#include <memory>
#include <span>
#include <vector>

#include "worker/models/lm/config.h"
#include "worker/models/model.h"

namespace vla::lm {

// What an objective sees of n groups of answers.
struct Groups {
  // [n, group, tokens]: the log-probabilities under the model and under its
  // reference, and each token's weight. All are 0 for padding.
  at::Tensor policy;
  at::Tensor reference;
  at::Tensor weights;
  // [n, group], from Objective::Advantages().
  at::Tensor advantages;
};

// A way to learn from the grades of the model's own answers.
class Objective {
 public:
  // Null for supervised learning.
  static std::unique_ptr<Objective> Create(const Settings& settings);
  virtual ~Objective() = default;

  // Answers to each prompt, and how they are drawn.
  virtual int group_size() const = 0;
  virtual const v1::TextSampling& sampling() const = 0;

  // Of one group: how much better than the others each answer is.
  virtual std::vector<float> Advantages(
      std::span<const Grade> grades) const = 0;

  // Each term counts once for a group.
  virtual std::vector<LossTerm> Terms() const = 0;
  // For each term [n].
  virtual std::vector<at::Tensor> Losses(const Groups& groups) const = 0;
};

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_OBJECTIVES_H_
