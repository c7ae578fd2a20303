#ifndef VLA_WORKER_MODELS_PI0_POLICY_H_
#define VLA_WORKER_MODELS_PI0_POLICY_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/models/pi0/config.h"
#include "worker/models/two_towers/policy.h"
#include "worker/nn/siglip.h"
#include "worker/text/tokenizer.h"

namespace vla::pi0 {

// pi0 or pi0.5, under LeRobot's tensor names. PaliGemma reads the pictures and
// then the prompt.
class Policy final : public two_towers::Policy {
 public:
  // REQUIRES: complete settings, and a vision tower of that shape.
  Policy(Settings settings, bool pi05, const nn::SiglipShape& vision,
         Tokenizer tokenizer, const v1::DataProfile& data);

  v1::OptimizerSettings::Group GroupOf(
      const nn::Weight& parameter) const override;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;
  Stretch EmbedPrefix(const Batch& batch) const override;

 private:
  bool IsReached(std::string_view name) const;
  // Of sample i: only its robot's elements, in that robot's order.
  std::vector<float> OwnState(const Samples& samples, int64_t i) const;
  std::vector<int64_t> Encode(const std::string& prompt) const;

  Settings settings_;
  bool pi05_;
  Tokenizer tokenizer_;
  nn::SiglipVision* vision_;
  nn::Linear* projector_;
  nn::Embedding* embedding_;
};

}  // namespace vla::pi0

#endif  // VLA_WORKER_MODELS_PI0_POLICY_H_
