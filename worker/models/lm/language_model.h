#ifndef VLA_WORKER_MODELS_LM_LANGUAGE_MODEL_H_
#define VLA_WORKER_MODELS_LM_LANGUAGE_MODEL_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/models/lm/chat.h"
#include "worker/models/lm/network.h"
#include "worker/models/lm/objectives.h"
#include "worker/models/text_model.h"

namespace vla::lm {

// It learns the assistant's turns, or with an objective from its own answers to
// what comes before the last of them. Out of training its loss is always the
// first kind, which needs neither sampling nor a reference.
class LanguageModel final : public TextModel {
 public:
  // Where an objective's reference model comes from.
  enum class Reference : uint8_t { kFrozenCopy, kAdaptersOff };

  // REQUIRES: `settings` has complete sizes.
  LanguageModel(Settings settings, Chat chat, Reference reference,
                const v1::DataProfile& data);

  const Chat& chat() const { return chat_; }
  const Network& network() const { return *network_; }

  bool Fits(const Conversation& conversation) const override;
  absl::StatusOr<std::vector<std::string>> Answer(
      std::span<const Conversation> prompts, std::span<const uint64_t> seeds,
      int count, const v1::TextSampling& changes) const override;

  const nn::Module* explorer() const override {
    return objective_ ? network_ : nullptr;
  }
  absl::StatusOr<TensorMap> Explore(
      const Batch& batch, std::span<const Grader> graders) const override;
  // What Explore() returns for these answers. Where a sample has no grader, an
  // answer earns 1 if it is the conversation's own, and otherwise 0.
  absl::StatusOr<TensorMap> Assess(const Batch& batch,
                                   std::span<const Ids> answers,
                                   std::span<const Grader> graders) const;

  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossCounts(const Batch& batch) const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;

 private:
  bool Explores() const { return objective_ && training(); }
  // What is left of the length when the answer has its room.
  int64_t MaxPromptLength(const v1::TextSampling& sampling) const;

  Batch Pack(std::span<const Conversation> conversations) const;
  Batch ArrangePrompts(std::span<const Conversation> conversations,
                       std::span<const uint64_t> seeds) const;

  std::vector<at::Tensor> SupervisedSums(const Batch& batch) const;
  std::vector<at::Tensor> GroupSums(const Batch& batch) const;

  Settings settings_;
  Chat chat_;
  int64_t max_length_;
  std::unique_ptr<Objective> objective_;
  // Null unless an objective needs it. It comes first, and so has no backward
  // pass.
  Network* frozen_copy_;
  Network* network_;
};

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_LANGUAGE_MODEL_H_
