#include "worker/models/foreact/generator.h"

#include <ATen/core/grad_mode.h>

#include <cmath>
#include <utility>

#include "worker/models/foreact/batcher.h"
#include "worker/models/foreact/solver.h"

namespace vla::foreact {
namespace {

// The guided velocity is a weighted sum of those under these conditions.
struct Guide {
  double weight;
  bool sources;
  bool sentence;
};

std::vector<Guide> GuidesOf(const v1::PictureSampling& sampling) {
  const double image = sampling.image_guidance_scale();
  const double text = sampling.guidance_scale();
  std::vector<Guide> guides = {{1 - image, false, false},
                               {image - text, true, false},
                               {text, true, true}};
  std::erase_if(guides, [](const Guide& guide) { return guide.weight == 0; });
  return guides;
}

// Each row that many times in a row.
at::Tensor RepeatRows(const at::Tensor& x, int64_t times) {
  std::vector<int64_t> shape = x.sizes().vec();
  shape.insert(shape.begin() + 1, times);
  return x.unsqueeze(1).expand(shape).flatten(0, 1);
}

}  // namespace

Generator::Generator(Settings settings, PromptWriter writer,
                     const v1::DataProfile& data)
    : ViewModel(std::move(settings), data), writer_(std::move(writer)) {
  const Settings& own = this->settings();
  text_encoder_ = Add<nn::Decoder>(absl::StrCat(kTextEncoder, ".model"),
                                   TextEncoderShape(own));
  if (own.views_size() > 1) {
    view_codes_ =
        Add<nn::Embedding>(kViewEmbedding, own.views_size(),
                           WidthOf(own.transformer()), nn::Constant(0));
  }
  transformer_ = Add<Transformer>(kTransformer, own.transformer(),
                                  own.vae().latent_channels(),
                                  own.text_encoder().hidden_size());
  AddDecoder();
}

Batch Generator::Arrange(Samples samples,
                         std::span<const uint64_t> seeds) const {
  return MakeFlowBatch(settings(), writer_, samples, seeds, training());
}

at::Tensor Generator::EncodeText(const Batch& batch) const {
  return batch.contains(kTextFeatures) ? batch.at(kTextFeatures)
                                       : ReadPrompts(batch.at(kIds));
}

at::Tensor Generator::ReadPrompts(const at::Tensor& ids) const {
  nn::Decoder::Cache cache;
  const at::Tensor text = text_encoder_->Forward(
      {.inputs = text_encoder_->embedding().Rows(ids).to(at::kFloat) *
                 std::sqrt(settings().text_encoder().hidden_size()),
       .positions =
           at::arange(ids.size(1), ids.options()).expand_as(ids).unsqueeze(2)},
      cache);
  // Upstream takes these for logits, so Gemma's cap on those applies.
  const double cap = settings().gemma2().final_logit_softcapping();
  return cap > 0 ? cap * at::tanh(text / cap) : text;
}

std::vector<InputEncoder::Slot> Generator::AddTextSlots(Batch& batch) const {
  const at::Tensor& ids = batch.at(kIds);
  const at::Tensor lengths = batch.at(kWords).sum(1);
  const at::Tensor features = batch[kTextFeatures] = at::zeros(
      {ids.size(0), ids.size(1), settings().text_encoder().hidden_size()});
  std::vector<InputEncoder::Slot> slots(ids.size(0));
  for (int64_t i = 0; i < ids.size(0); ++i) {
    const auto length = lengths[i].item<int64_t>();
    slots[i] = {ids[i].narrow(0, 0, length), features[i].narrow(0, 0, length)};
  }
  return slots;
}

std::vector<InputEncoder> Generator::Encoders() const {
  std::vector<InputEncoder> encoders = ViewModel::Encoders();
  encoders.push_back(
      {.name = kTextEncoder,
       .module = text_encoder_,
       .settings = settings().text_encoder().SerializeAsString() +
                   settings().gemma2().SerializeAsString(),
       .reads_pictures = false,
       .add_slots = [this](Batch& batch) { return AddTextSlots(batch); },
       .encode =
           [this](const at::Tensor& ids) {
             return ReadPrompts(ids.unsqueeze(0))[0];
           }});
  return encoders;
}

nn::Tensors Generator::KeptPixels(const Batch& batch) const {
  nn::Tensors pixels = Pixels(batch);
  for (int i = 0; i < settings().views_size(); ++i)
    pixels[i].select(1, 0).masked_fill_(
        ~batch.at(kKept).select(1, i).view({-1, 1, 1, 1}), NullPixel());
  return pixels;
}

nn::Tensors Generator::Velocities(const Conditions& conditions,
                                  const nn::Tensors& noisy,
                                  const at::Tensor& times) const {
  Transformer::Pass pass = {{},
                            view_codes_ ? view_codes_->Values() : at::Tensor(),
                            times,
                            conditions.text,
                            conditions.words};
  for (size_t i = 0; i < noisy.size(); ++i)
    pass.latents.push_back(at::stack({noisy[i], conditions.sources[i]}, 1));
  return transformer_->Forward(pass);
}

nn::Tensors Generator::FlowErrors(const Batch& batch,
                                  const nn::Tensors& latents) const {
  const at::Tensor& levels = batch.at(kLevels);
  const int64_t draws = levels.size(1);
  const at::Tensor prompts = RepeatRows(batch.at(kPrompts), draws);
  Conditions conditions = {{},
                           EncodeText(batch).index_select(0, prompts),
                           batch.at(kWords).index_select(0, prompts)};
  nn::Tensors noisy;
  nn::Tensors wanted;
  for (int i = 0; i < settings().views_size(); ++i) {
    // Under the flow's loss, an encoder gains by saying nothing.
    const at::Tensor pair =
        Reconstructs(settings()) ? latents[i].detach() : latents[i];
    const at::Tensor target = pair.narrow(1, 1, 1);
    wanted.push_back(batch.at(ViewKey(kNoise, i)) - target);
    noisy.push_back(
        (target + levels.view({-1, draws, 1, 1, 1}) * wanted[i]).flatten(0, 1));
    conditions.sources.push_back(RepeatRows(pair.select(1, 0), draws));
  }
  nn::Tensors errors =
      Velocities(conditions, noisy, kTimeSteps * levels.flatten());
  for (size_t i = 0; i < errors.size(); ++i)
    errors[i] = (errors[i].unflatten(0, {-1, draws}) - wanted[i]).square();
  return errors;
}

std::vector<LossTerm> Generator::LossTerms() const {
  std::vector<LossTerm> terms = {{"flow"}, {"truncated_rate", 0}};
  if (!training()) {
    for (const double level : kFixedLevels)
      terms.push_back({absl::StrCat("flow/sigma/", level), 0});
  }
  if (Reconstructs(settings()))
    std::ranges::copy(ReconstructionTerms(), std::back_inserter(terms));
  return terms;
}

std::vector<at::Tensor> Generator::LossSums(const Batch& batch) const {
  nn::Tensors latents = GivenLatents(batch);
  nn::Tensors pixels;
  if (latents.empty() || Reconstructs(settings())) pixels = KeptPixels(batch);
  if (latents.empty()) latents = Encode(pixels);
  const nn::Tensors errors = FlowErrors(batch, latents);
  std::vector<at::Tensor> sums = {MeanOverViews(batch, errors),
                                  batch.at(kTruncated).to(at::kFloat)};
  for (int64_t draw = 0; !training() && draw < std::ssize(kFixedLevels);
       ++draw) {
    nn::Tensors at_level = errors;
    for (at::Tensor& x : at_level) x = x.select(1, draw);
    sums.push_back(MeanOverViews(batch, at_level));
  }
  if (Reconstructs(settings()))
    std::ranges::copy(ReconstructionSums(batch, pixels, latents),
                      std::back_inserter(sums));
  return sums;
}

TensorMap Generator::PredictPictures(const Batch& batch,
                                     const v1::PictureSampling& changes) const {
  const at::NoGradGuard no_gradients;
  return Paint(SampleLatents(batch, changes));
}

nn::Tensors Generator::SampleLatents(const Batch& batch,
                                     const v1::PictureSampling& changes) const {
  v1::PictureSampling sampling = settings().sampling();
  sampling.MergeFrom(changes);
  const std::vector<Guide> guides = GuidesOf(sampling);

  // Row 0 of the pictures is the null one, as that of the prompts is.
  nn::Tensors pixels = KeptPixels(batch);
  for (at::Tensor& x : pixels)
    x = at::constant_pad_nd(x.squeeze(1), {0, 0, 0, 0, 0, 0, 1, 0},
                            NullPixel());
  const at::Tensor& own_prompts = batch.at(kPrompts);
  const int64_t count = own_prompts.size(0);
  const at::Tensor own_pictures =
      at::arange(1, count + 1, own_prompts.options());
  const auto rows = [&](const at::Tensor& own, bool Guide::* given) {
    nn::Tensors parts;
    for (const Guide& guide : guides)
      parts.push_back(guide.*given ? own : at::zeros_like(own));
    return at::cat(parts);
  };
  const at::Tensor prompts = rows(own_prompts, &Guide::sentence);
  Conditions conditions = {Encode(pixels),
                           EncodeText(batch).index_select(0, prompts),
                           batch.at(kWords).index_select(0, prompts)};
  nn::Tensors noise(settings().views_size());
  for (int i = 0; i < settings().views_size(); ++i) {
    conditions.sources[i] = conditions.sources[i].index_select(
        0, rows(own_pictures, &Guide::sources));
    noise[i] = batch.at(ViewKey(kNoise, i)).squeeze(1);
  }

  return Solve(noise, sampling.steps(), settings().flow_shift(),
               [&](nn::Tensors x, double time) {
                 for (at::Tensor& view : x)
                   view = view.repeat({std::ssize(guides), 1, 1, 1});
                 nn::Tensors velocities = Velocities(
                     conditions, x,
                     at::full(prompts.sizes(), time, x[0].options()));
                 for (at::Tensor& view : velocities) {
                   const nn::Tensors parts = view.split(count);
                   view = at::zeros_like(parts[0]);
                   for (size_t i = 0; i < guides.size(); ++i)
                     view.add_(parts[i], guides[i].weight);
                 }
                 return velocities;
               });
}

}  // namespace vla::foreact
