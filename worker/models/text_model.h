#ifndef VLA_WORKER_MODELS_TEXT_MODEL_H_
#define VLA_WORKER_MODELS_TEXT_MODEL_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "proto/sampling.pb.h"
#include "worker/models/model.h"

namespace vla {

// A model that answers in a conversation.
class TextModel : public Model {
 public:
  using Model::Model;

  // `count` answers to each prompt in turn, as any bytes. What is random about
  // those to prompt i comes from `seeds[i]`, and a larger count only adds
  // answers. What `changes` gives replaces the job's settings. Refuses a prompt
  // that is too long.
  virtual absl::StatusOr<std::vector<std::string>> Answer(
      std::span<const Conversation> prompts, std::span<const uint64_t> seeds,
      int count, const v1::TextSampling& changes) const = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_TEXT_MODEL_H_
