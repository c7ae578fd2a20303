#ifndef VLA_WORKER_MODELS_GR1_OBSERVER_H_
#define VLA_WORKER_MODELS_GR1_OBSERVER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "worker/models/encoders.h"
#include "worker/models/gr1/batcher.h"
#include "worker/nn/clip_text.h"
#include "worker/nn/perceiver.h"
#include "worker/nn/vit.h"

namespace vla::gr1 {

// uint8 [n, height, width, 3] to what the encoders read, [n, 3, side, side].
at::Tensor PreparePictures(const at::Tensor& pixels, const Settings& settings);

// Turns the instruction, the state and the pictures of each step into tokens.
class Observer : public nn::Module {
 public:
  struct Observed {
    // [n, T, tokens, width].
    at::Tensor tokens;
    // [n, T, tokens], bool: those that may be attended to.
    at::Tensor usable;
    // [tokens], long: their places in the Layout.
    at::Tensor places;
    // For each camera, from PreparePictures().
    std::vector<at::Tensor> pictures;
  };

  // `state_width` is 0 if there is no state. `settings` outlive this.
  Observer(const Settings& settings, int64_t state_width);

  Observed Forward(const Batch& batch) const;

  // Not DINOv2, whose every layer is modulated by weights that learn.
  std::vector<InputEncoder> Encoders() const;

 private:
  // An encoder of pictures, and what makes each camera's tokens of its outputs.
  struct Eye {
    nn::Vit* encoder;
    nn::PerceiverResampler* resampler;
    std::vector<nn::Linear*> class_embeddings = {};
    std::vector<nn::Linear*> patch_embeddings = {};
  };
  // Of one camera, each [n, T, tokens, width], and zero where it saw nothing.
  struct View {
    at::Tensor class_token;
    at::Tensor patches;
  };

  Eye AddEye(const char* encoder, const char* resampler,
             const std::string& embeddings, const nn::Vit::Shape& shape);
  at::Tensor EmbedInstructions(const Batch& batch) const;
  at::Tensor EmbedStates(const Batch& batch) const;
  // For each camera. `instructions`, [n, width], is only for DINOv2.
  std::vector<View> Look(const Eye& eye, const Batch& batch,
                         const std::vector<at::Tensor>& pictures,
                         const at::Tensor& instructions) const;
  std::vector<InputEncoder::Slot> AddTextSlots(Batch& batch) const;
  std::vector<InputEncoder::Slot> AddPictureSlots(Batch& batch) const;

  const Settings& settings_;
  nn::ClipText* text_;
  nn::Linear* instruction_;
  std::optional<Eye> mae_;
  std::optional<Eye> dino_;
  // Null for what the robot lacks.
  nn::Linear* arm_ = nullptr;
  nn::Linear* gripper_ = nullptr;
  nn::Linear* state_ = nullptr;
  nn::Embedding* steps_;
};

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_OBSERVER_H_
