#ifndef VLA_WORKER_NN_CONDITIONED_NORM_H_
#define VLA_WORKER_NN_CONDITIONED_NORM_H_

#include <cstdint>
#include <vector>

#include "worker/nn/layers.h"

namespace vla::nn {

// What a norm makes of a condition, such as a flow's time.
enum class Conditioning : uint8_t {
  // Nothing: it is an RmsNorm.
  kNone,
  // Nothing, but it multiplies by 1 + weight, as Gemma's does.
  kCentered,
  // The linear layers `gamma` and `beta` scale and shift its output.
  kScaleAndShift,
  // It has no weight, and a third layer, `gate`, scales the branch after it.
  kSplitGate,
  // The same, with the three in one layer, `gamma_beta_gate`.
  kJointGate,
  // The same again, under pi0.5's name for that layer, `dense`.
  kDenseGate,
};

// (1 + gamma) * RmsNorm(x) + beta, in fp32. The linear layers start at zero, so
// a fresh norm is a plain one, and a fresh gate is shut.
class ConditionedNorm : public Module {
 public:
  struct Result {
    // x + gate * branch.
    at::Tensor AddBranch(const at::Tensor& x, const at::Tensor& branch) const;

    at::Tensor normed;
    // [n, 1, width], or undefined if there is no gate.
    at::Tensor gate = {};
  };

  ConditionedNorm(int64_t width, double epsilon, Conditioning conditioning);

  // `x` is [n, tokens, width], and `condition` [n, width].
  Result Forward(const at::Tensor& x, const at::Tensor& condition) const;

 private:
  double epsilon_;
  bool centered_;
  at::Tensor weight_;
  // Their outputs, end to end, are gamma, beta and perhaps the gate.
  std::vector<Linear*> modulators_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_CONDITIONED_NORM_H_
