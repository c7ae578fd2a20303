#ifndef VLA_WORKER_DATA_CONVERSATION_SET_H_
#define VLA_WORKER_DATA_CONVERSATION_SET_H_

#include <cstdint>
#include <vector>

#include "worker/data/dataset.h"
#include "worker/data/decoder.h"
#include "worker/models/samples.h"

namespace vla {

// A data set whose samples are conversations. Thread-safe.
class ConversationSet {
 public:
  virtual ~ConversationSet() = default;

  // One row each. Below, `episode` is a position in these.
  virtual const std::vector<Episode>& episodes() const = 0;
  virtual uint32_t fingerprint() const = 0;

  virtual absl::StatusOr<Conversation> Read(size_t episode,
                                            Decoder& decoder) const = 0;
  // See Samples::makers. The set outlives it.
  virtual ExerciseMaker MakerOf(size_t /*episode*/,
                                bool /*for_training*/) const {
    return nullptr;
  }
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_CONVERSATION_SET_H_
