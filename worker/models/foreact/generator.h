#ifndef VLA_WORKER_MODELS_FOREACT_GENERATOR_H_
#define VLA_WORKER_MODELS_FOREACT_GENERATOR_H_

#include <vector>

#include "worker/models/foreact/prompt.h"
#include "worker/models/foreact/transformer.h"
#include "worker/models/foreact/view_model.h"

namespace vla::foreact {

// ForeAct, under upstream's tensor names.
class Generator final : public ViewModel {
 public:
  // REQUIRES: complete settings.
  Generator(Settings settings, PromptWriter writer,
            const v1::DataProfile& data);

  // Outside training they include the flow's loss at each of kFixedLevels.
  std::vector<LossTerm> LossTerms() const override;
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  TensorMap PredictPictures(const Batch& batch,
                            const v1::PictureSampling& changes) const override;
  std::vector<InputEncoder> Encoders() const override;

  // Of the batch's prompts: [prompts, length, text width].
  at::Tensor EncodeText(const Batch& batch) const;
  // What PredictPictures() decodes.
  nn::Tensors SampleLatents(const Batch& batch,
                            const v1::PictureSampling& changes) const;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;

 private:
  // What the network is given beside the noisy latents and the time.
  struct Conditions {
    // For each view, [m, rows, columns, channels].
    nn::Tensors sources;
    at::Tensor text;
    at::Tensor words;
  };

  // Pixels(), with the null picture for each source that is not kept.
  nn::Tensors KeptPixels(const Batch& batch) const;
  // `ids` is [prompts, length].
  at::Tensor ReadPrompts(const at::Tensor& ids) const;
  std::vector<InputEncoder::Slot> AddTextSlots(Batch& batch) const;
  nn::Tensors Velocities(const Conditions& conditions, const nn::Tensors& noisy,
                         const at::Tensor& times) const;
  // For each view, the squared errors, [n, draws, rows, columns, channels].
  nn::Tensors FlowErrors(const Batch& batch, const nn::Tensors& latents) const;

  PromptWriter writer_;
  nn::Decoder* text_encoder_;
  // Null with one view.
  nn::Embedding* view_codes_ = nullptr;
  Transformer* transformer_;
};

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_GENERATOR_H_
