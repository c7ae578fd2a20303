// How a family lets training keep the outputs of its frozen encoders.
#ifndef VLA_WORKER_MODELS_ENCODERS_H_
#define VLA_WORKER_MODELS_ENCODERS_H_

#include <functional>
#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla {

// A part of a model whose output for one input depends on nothing but that
// input, the weights of `module`, and `settings`. It draws no random numbers.
struct InputEncoder {
  // Both are on the CPU.
  struct Slot {
    at::Tensor input;
    // Float and contiguous: a view of what the batch has gained.
    at::Tensor output;
  };

  // Unique among all families' encoders.
  std::string name;
  const nn::Module* module;
  std::string settings;
  // Then its inputs do not repeat under augmentation.
  bool reads_pictures;
  // Adds tensors for the outputs to a batch for the losses, on the CPU. With
  // such a batch, LossSums() reads them and does not run the encoder.
  std::function<std::vector<Slot>(Batch&)> add_slots;
  // From one Slot's input to its output, on the model's device.
  std::function<at::Tensor(const at::Tensor&)> encode;
};

// A Model that also derives from this allows `cache.encodings`.
class HasEncoders {
 public:
  virtual ~HasEncoders() = default;

  // Frozen or not. The model outlives them.
  virtual std::vector<InputEncoder> Encoders() const = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_ENCODERS_H_
