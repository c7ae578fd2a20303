#ifndef VLA_WORKER_MODELS_FOREACT_VIEW_MODEL_H_
#define VLA_WORKER_MODELS_FOREACT_VIEW_MODEL_H_

#include <vector>

#include "worker/models/encoders.h"
#include "worker/models/foreact/autoencoder.h"
#include "worker/models/foreact/config.h"
#include "worker/models/picture_model.h"

namespace vla::foreact {

// What both objectives share: the views, the autoencoder, and its losses. Here
// a list of tensors has one for each view.
class ViewModel : public PictureModel, public HasEncoders {
 public:
  std::vector<at::Tensor> LossCounts(const Batch& batch) const final;
  v1::OptimizerSettings::Group GroupOf(const nn::Weight& parameter) const final;
  std::vector<InputEncoder> Encoders() const override;

 protected:
  // REQUIRES: complete settings.
  ViewModel(Settings settings, const v1::DataProfile& data);
  // After all that runs between the two halves, as nn::Block asks.
  void AddDecoder();

  const Settings& settings() const { return settings_; }

  // The batch's frames, from -1 to 1.
  nn::Tensors Pixels(const Batch& batch) const;
  // What a source that is not kept is filled with.
  double NullPixel() const;
  // Those that training has added to the batch; none if it has not.
  nn::Tensors GivenLatents(const Batch& batch) const;
  // Both take and give any leading dimensions.
  nn::Tensors Encode(const nn::Tensors& pixels) const;
  nn::Tensors Decode(const nn::Tensors& latents) const;
  // By camera, as PredictPictures() gives them.
  TensorMap Paint(const nn::Tensors& latents) const;

  // Each of `values` is [n, ...]. Their mean over the views that a sample has.
  static at::Tensor MeanOverViews(const Batch& batch,
                                  const nn::Tensors& values);

  static std::vector<LossTerm> ReconstructionTerms();
  // For those terms, of [n, frames, ...].
  std::vector<at::Tensor> ReconstructionSums(const Batch& batch,
                                             const nn::Tensors& pixels,
                                             const nn::Tensors& latents) const;

 private:
  std::vector<InputEncoder::Slot> AddLatentSlots(Batch& batch) const;

  Settings settings_;
  Encoder* encoder_;
  Decoder* decoder_ = nullptr;
};

// The autoencoder alone. Its prediction is the picture that it was given.
class Reconstructor final : public ViewModel {
 public:
  Reconstructor(Settings settings, const v1::DataProfile& data);

  std::vector<LossTerm> LossTerms() const override {
    return ReconstructionTerms();
  }
  std::vector<at::Tensor> LossSums(const Batch& batch) const override;
  TensorMap PredictPictures(const Batch& batch,
                            const v1::PictureSampling& changes) const override;

 protected:
  Batch Arrange(Samples samples,
                std::span<const uint64_t> seeds) const override;
};

}  // namespace vla::foreact

#endif  // VLA_WORKER_MODELS_FOREACT_VIEW_MODEL_H_
