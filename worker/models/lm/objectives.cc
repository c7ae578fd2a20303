#include "worker/models/lm/objectives.h"

#include <cmath>
#include <utility>

namespace vla::lm {
namespace {

// With one update for each generation, so with no clipping.
class Grpo final : public Objective {
 public:
  explicit Grpo(Settings::Grpo settings) : settings_(std::move(settings)) {}

  int group_size() const override { return settings_.num_generations(); }
  const v1::TextSampling& sampling() const override {
    return settings_.sampling();
  }

  std::vector<float> Advantages(std::span<const Grade> grades) const override {
    constexpr double kLeastDeviation = 1e-4;
    const auto count = static_cast<double>(grades.size());
    double sum = 0;
    for (const Grade& grade : grades) sum += grade.reward;
    const double mean = sum / count;
    double squares = 0;
    for (const Grade& grade : grades)
      squares += std::pow(grade.reward - mean, 2);
    const double deviation = std::sqrt(squares / (count - 1)) + kLeastDeviation;
    std::vector<float> advantages;
    for (const Grade& grade : grades) {
      const bool ignored = grade.neutral && settings_.neutral_rewards();
      advantages.push_back(
          ignored ? 0 : static_cast<float>((grade.reward - mean) / deviation));
    }
    return advantages;
  }

  std::vector<LossTerm> Terms() const override {
    return {{"policy_loss"}, {"kl", settings_.beta()}};
  }

  std::vector<at::Tensor> Losses(const Groups& groups) const override {
    const auto mean = [&](const at::Tensor& of_tokens) {
      return ((of_tokens * groups.weights).sum(2) / groups.weights.sum(2))
          .mean(1);
    };
    const at::Tensor ratio = (groups.policy - groups.policy.detach()).exp();
    const at::Tensor gap = groups.reference - groups.policy;
    return {mean(-groups.advantages.unsqueeze(2) * ratio),
            mean(gap.expm1() - gap)};
  }

 private:
  Settings::Grpo settings_;
};

class OnlineDpo final : public Objective {
 public:
  explicit OnlineDpo(Settings::Dpo settings) : settings_(std::move(settings)) {}

  int group_size() const override { return 2; }
  const v1::TextSampling& sampling() const override {
    return settings_.sampling();
  }

  // Both were drawn alike, so giving the first a tie is a fair toss.
  std::vector<float> Advantages(std::span<const Grade> grades) const override {
    const float first = grades[0].preference >= grades[1].preference ? 1 : -1;
    return {first, -first};
  }

  std::vector<LossTerm> Terms() const override {
    return {{"dpo_loss"},           {"kl", 0},
            {"chosen_reward", 0},   {"rejected_reward", 0},
            {"reward_accuracy", 0}, {"reward_margin", 0}};
  }

  std::vector<at::Tensor> Losses(const Groups& groups) const override {
    const at::Tensor gains =
        ((groups.policy - groups.reference) * groups.weights).sum(2);
    const at::Tensor chosen =
        settings_.beta() * (gains * (groups.advantages > 0)).sum(1);
    const at::Tensor rejected =
        settings_.beta() * (gains * (groups.advantages < 0)).sum(1);
    const at::Tensor margin = chosen - rejected;
    return {-at::log_sigmoid(margin),    gains.mean(1), chosen, rejected,
            (margin > 0).to(at::kFloat), margin};
  }

 private:
  Settings::Dpo settings_;
};

}  // namespace

std::unique_ptr<Objective> Objective::Create(const Settings& settings) {
  if (settings.has_grpo()) return std::make_unique<Grpo>(settings.grpo());
  if (settings.has_dpo()) return std::make_unique<OnlineDpo>(settings.dpo());
  return nullptr;
}

}  // namespace vla::lm
