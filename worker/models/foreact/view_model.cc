#include "worker/models/foreact/view_model.h"

#include <ATen/core/grad_mode.h>

#include <utility>

#include "worker/models/foreact/batcher.h"

namespace vla::foreact {
namespace {

// Latents that are held to the size of the flow's noise, and are decoded from
// under some of it, keep what matters where the flow's errors do not reach.
constexpr double kLatentSizeWeight = 0.01;
constexpr double kLatentNoiseSize = 0.2;

at::Tensor FromBytes(const at::Tensor& frames) {
  return frames.to(at::kFloat) / 127.5 - 1;
}

// `half` takes [pictures, height, width, channels].
template <typename Half>
nn::Tensors RunOverLeading(const Half& half, const nn::Tensors& inputs) {
  nn::Tensors flat;
  for (const at::Tensor& x : inputs) flat.push_back(x.flatten(0, -4));
  nn::Tensors outputs = half.Forward(std::move(flat));
  for (size_t i = 0; i < inputs.size(); ++i)
    outputs[i] = outputs[i].unflatten(
        0, inputs[i].sizes().slice(0, inputs[i].dim() - 3));
  return outputs;
}

}  // namespace

ViewModel::ViewModel(Settings settings, const v1::DataProfile& data)
    : PictureModel(data),
      settings_(std::move(settings)),
      encoder_(Add<Encoder>(absl::StrCat(kAutoencoder, ".encoder"),
                            settings_.vae())) {}

void ViewModel::AddDecoder() {
  decoder_ =
      Add<Decoder>(absl::StrCat(kAutoencoder, ".decoder"), settings_.vae());
}

std::vector<at::Tensor> ViewModel::LossCounts(const Batch& batch) const {
  std::vector<at::Tensor> counts(LossTerms().size(),
                                 batch.at(kPresent).any(1).to(at::kLong));
  return counts;
}

v1::OptimizerSettings::Group ViewModel::GroupOf(
    const nn::Weight& parameter) const {
  v1::OptimizerSettings::Group group;
  group.set_frozen(IsFrozen(settings_, parameter.name));
  return group;
}

nn::Tensors ViewModel::Pixels(const Batch& batch) const {
  nn::Tensors pixels(settings_.views_size());
  for (int i = 0; i < settings_.views_size(); ++i)
    pixels[i] = FromBytes(batch.at(ViewKey(kFrames, i)));
  return pixels;
}

double ViewModel::NullPixel() const {
  return settings_.null_image() == Settings::BLACK ? -1 : 0;
}

std::vector<InputEncoder::Slot> ViewModel::AddLatentSlots(Batch& batch) const {
  const int64_t compression = CompressionOf(settings_.vae());
  std::vector<InputEncoder::Slot> slots;
  for (int view = 0; view < settings_.views_size(); ++view) {
    const at::Tensor& frames = batch.at(ViewKey(kFrames, view));
    const at::Tensor latents = batch[ViewKey(kLatents, view)] = at::empty(
        {frames.size(0), frames.size(1), frames.size(2) / compression,
         frames.size(3) / compression, settings_.vae().latent_channels()});
    for (int64_t i = 0; i < frames.size(0); ++i) {
      const size_t source = slots.size();
      for (int64_t frame = 0; frame < frames.size(1); ++frame)
        slots.push_back({frames[i][frame], latents[i][frame]});
      // No byte stands for the middle grey.
      if (batch.contains(kKept) && !batch.at(kKept)[i][view].item<bool>())
        slots[source].input = at::full(frames.sizes().slice(2), NullPixel());
    }
  }
  return slots;
}

std::vector<InputEncoder> ViewModel::Encoders() const {
  return {{.name = kAutoencoder,
           .module = encoder_,
           .settings = settings_.vae().SerializeAsString(),
           .reads_pictures = true,
           .add_slots = [this](Batch& batch) { return AddLatentSlots(batch); },
           .encode =
               [this](const at::Tensor& frame) {
                 const at::Tensor pixels =
                     frame.is_floating_point() ? frame : FromBytes(frame);
                 return encoder_->Forward({pixels.unsqueeze(0)})[0][0];
               }}};
}

nn::Tensors ViewModel::GivenLatents(const Batch& batch) const {
  nn::Tensors latents;
  for (int i = 0; i < settings_.views_size(); ++i) {
    if (const auto given = batch.find(ViewKey(kLatents, i));
        given != batch.end())
      latents.push_back(given->second);
  }
  return latents;
}

nn::Tensors ViewModel::Encode(const nn::Tensors& pixels) const {
  return RunOverLeading(*encoder_, pixels);
}

nn::Tensors ViewModel::Decode(const nn::Tensors& latents) const {
  return RunOverLeading(*decoder_, latents);
}

TensorMap ViewModel::Paint(const nn::Tensors& latents) const {
  const nn::Tensors pixels = Decode(latents);
  TensorMap pictures;
  for (int i = 0; i < settings_.views_size(); ++i) {
    pictures[settings_.views(i).key()] =
        ((pixels[i].nan_to_num().clamp(-1, 1) + 1) * 127.5)
            .round()
            .to(at::kCPU, at::kByte)
            .contiguous();
  }
  return pictures;
}

at::Tensor ViewModel::MeanOverViews(const Batch& batch,
                                    const nn::Tensors& values) {
  nn::Tensors means;
  for (const at::Tensor& x : values)
    means.push_back(x.reshape({x.size(0), -1}).mean(1));
  const at::Tensor& present = batch.at(kPresent);
  return at::where(present, at::stack(means, 1), 0).sum(1) /
         present.sum(1).clamp_min(1);
}

std::vector<LossTerm> ViewModel::ReconstructionTerms() {
  return {{"reconstruction"}, {"latent_size", kLatentSizeWeight}};
}

std::vector<at::Tensor> ViewModel::ReconstructionSums(
    const Batch& batch, const nn::Tensors& pixels,
    const nn::Tensors& latents) const {
  nn::Tensors noisy;
  nn::Tensors excess;
  for (int i = 0; i < settings_.views_size(); ++i) {
    noisy.push_back(latents[i] +
                    kLatentNoiseSize * batch.at(ViewKey(kLatentNoise, i)));
    excess.push_back((latents[i].square().flatten(2).mean(2) - 1).square());
  }
  nn::Tensors errors = Decode(noisy);
  for (size_t i = 0; i < errors.size(); ++i)
    errors[i] = (errors[i] - pixels[i]).square();
  return {MeanOverViews(batch, errors), MeanOverViews(batch, excess)};
}

Reconstructor::Reconstructor(Settings settings, const v1::DataProfile& data)
    : ViewModel(std::move(settings), data) {
  AddDecoder();
}

Batch Reconstructor::Arrange(Samples samples,
                             std::span<const uint64_t> seeds) const {
  return MakePictureBatch(settings(), samples, seeds);
}

std::vector<at::Tensor> Reconstructor::LossSums(const Batch& batch) const {
  const nn::Tensors pixels = Pixels(batch);
  const nn::Tensors given = GivenLatents(batch);
  return ReconstructionSums(batch, pixels,
                            given.empty() ? Encode(pixels) : given);
}

TensorMap Reconstructor::PredictPictures(
    const Batch& batch, const v1::PictureSampling& /*changes*/) const {
  const at::NoGradGuard no_gradients;
  nn::Tensors pixels = Pixels(batch);
  for (at::Tensor& frames : pixels) frames = frames.squeeze(1);
  return Paint(Encode(pixels));
}

}  // namespace vla::foreact
