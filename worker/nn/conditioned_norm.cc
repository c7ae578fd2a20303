#include "worker/nn/conditioned_norm.h"

namespace vla::nn {

at::Tensor ConditionedNorm::Result::AddBranch(const at::Tensor& x,
                                              const at::Tensor& branch) const {
  return x + (gate.defined() ? gate * branch : branch);
}

ConditionedNorm::ConditionedNorm(int64_t width, double epsilon,
                                 Conditioning conditioning)
    : epsilon_(epsilon), centered_(conditioning == Conditioning::kCentered) {
  const auto add = [&](const char* name, int64_t outputs) {
    modulators_.push_back(
        Add<Linear>(name, width, outputs, Constant(0), Constant(0)));
  };
  if (conditioning == Conditioning::kJointGate ||
      conditioning == Conditioning::kDenseGate) {
    add(conditioning == Conditioning::kJointGate ? "gamma_beta_gate" : "dense",
        3 * width);
    return;
  }
  if (conditioning != Conditioning::kSplitGate)
    weight_ = AddParameter("weight", {width}, Constant(centered_ ? 0 : 1));
  if (conditioning == Conditioning::kNone || centered_) return;
  add("gamma", width);
  add("beta", width);
  if (conditioning == Conditioning::kSplitGate) add("gate", width);
}

ConditionedNorm::Result ConditionedNorm::Forward(
    const at::Tensor& x, const at::Tensor& condition) const {
  const int64_t width = x.size(2);
  std::optional<at::Tensor> scale;
  if (weight_.defined()) scale = centered_ ? 1 + weight_ : weight_;
  const at::Tensor normed =
      at::rms_norm(x.to(at::kFloat), width, scale, epsilon_);
  if (modulators_.empty()) return {normed};
  std::vector<at::Tensor> parts;
  for (const Linear* modulator : modulators_) {
    for (const at::Tensor& part :
         modulator->Forward(condition).to(at::kFloat).split(width, 1))
      parts.push_back(part.unsqueeze(1));
  }
  return {at::addcmul(parts[1], normed, 1 + parts[0]),
          parts.size() > 2 ? parts[2] : at::Tensor()};
}

}  // namespace vla::nn
