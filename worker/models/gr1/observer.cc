#include "worker/models/gr1/observer.h"

#include "worker/models/normalizer.h"

namespace vla::gr1 {
namespace {

// Upstream adds it to whatever it divides by.
constexpr double kGuard = 1e-6;

}  // namespace

at::Tensor PreparePictures(const at::Tensor& pixels, const Settings& settings) {
  const int64_t side = settings.rgb_shape();
  if (pixels.size(0) == 0)
    return pixels.new_zeros({0, 3, side, side}, at::kFloat);
  // The filter is linear and its weights sum to 1, so the order is free.
  at::Tensor pictures = NormalizeImages(pixels, kGuard);
  if (pixels.size(1) == side && pixels.size(2) == side) return pictures;
  return settings.rgb_antialias()
             ? at::_upsample_bicubic2d_aa(pictures, {side, side},
                                          /*align_corners=*/false)
             : at::upsample_bicubic2d(pictures, {side, side},
                                      /*align_corners=*/false);
}

Observer::Observer(const Settings& settings, int64_t state_width)
    : settings_(settings) {
  const int64_t width = settings.embed_dim();
  const Settings::Text& text = settings.text();
  text_ = Add<nn::ClipText>(
      kClip, nn::ClipText::Shape{text.depth(), text.hidden_size(),
                                 text.num_heads(), text.vocab_size(),
                                 text.context_length(), text.projection_dim()});
  instruction_ = Add<nn::Linear>("embed_lang", text.projection_dim(), width);
  if (!settings.cameras().empty()) {
    const Settings::Vision& mae = settings.vision();
    mae_ = AddEye(kMae, "perceiver_resampler", "embed_",
                  {false, mae.depth(), mae.hidden_size(), mae.num_heads(),
                   settings.patch_size(), mae.image_size()});
  }
  if (mae_ && settings.has_dino()) {
    const Settings::Dino& dino = settings.dino();
    dino_ = AddEye(kDino, "perceiver_resampler_dino", "embed_dino_",
                   {true, dino.depth(), dino.hidden_size(), dino.num_heads(),
                    dino.patch_size(), dino.image_size(), width});
  }
  if (state_width > 0) {
    const bool binary = settings.binary_gripper_state();
    arm_ = Add<nn::Linear>("embed_arm_state", state_width - (binary ? 1 : 0),
                           width);
    if (binary) gripper_ = Add<nn::Linear>("embed_gripper_state", 2, width);
    state_ = Add<nn::Linear>("embed_state", (binary ? 2 : 1) * width, width);
  }
  steps_ = Add<nn::Embedding>("embed_timestep", settings.seq_len(), width);
}

Observer::Eye Observer::AddEye(const char* encoder, const char* resampler,
                               const std::string& embeddings,
                               const nn::Vit::Shape& shape) {
  Eye eye = {Add<nn::Vit>(encoder, shape),
             Add<nn::PerceiverResampler>(
                 resampler, settings_.resampler_depth(),
                 settings_.resampler_num_latents(),
                 nn::PerceiverLayer::Shape{
                     shape.width, settings_.resampler_heads(),
                     settings_.resampler_dim_head(), 4 * shape.width})};
  for (int camera = 0; camera < settings_.cameras_size(); ++camera) {
    const std::string stem = embeddings + (camera == 0 ? "" : "hand_");
    eye.class_embeddings.push_back(
        Add<nn::Linear>(stem + "img", shape.width, settings_.embed_dim()));
    eye.patch_embeddings.push_back(
        Add<nn::Linear>(stem + "patch", shape.width, settings_.embed_dim()));
  }
  return eye;
}

at::Tensor Observer::EmbedInstructions(const Batch& batch) const {
  const at::Tensor features =
      batch.contains(kTextFeatures)
          ? batch.at(kTextFeatures)
          : text_->Forward(batch.at(kIds), batch.at(kEnds)).to(at::kFloat);
  return instruction_
      ->Forward(features / (features.norm(2, 1, /*keepdim=*/true) + kGuard))
      .to(at::kFloat);
}

at::Tensor Observer::EmbedStates(const Batch& batch) const {
  at::Tensor parts = arm_->Forward(batch.at(kArmState));
  if (gripper_)
    parts = at::cat({parts, gripper_->Forward(batch.at(kGripperState))}, 2);
  return state_->Forward(parts).to(at::kFloat).unsqueeze(2);
}

std::vector<Observer::View> Observer::Look(
    const Eye& eye, const Batch& batch, const std::vector<at::Tensor>& pictures,
    const at::Tensor& instructions) const {
  const at::Tensor& valid = batch.at(kValid);
  std::vector<at::Tensor> slots(pictures.size());
  for (int64_t i = 0; i < std::ssize(slots); ++i)
    slots[i] = batch.at(CameraKey(kPictureSlots, i));
  const at::Tensor all_slots = at::cat(slots);
  at::Tensor classes =
      pictures[0].new_zeros({0, 1, eye.class_embeddings[0]->Values().size(1)});
  at::Tensor patches =
      classes.expand({-1, settings_.resampler_num_latents(), -1});
  if (all_slots.size(0) > 0) {
    const bool modulated = instructions.defined();
    const at::Tensor conditions =
        modulated ? instructions.index_select(
                        0, all_slots.floor_divide(valid.size(1)))
                  : at::Tensor();
    // Both cameras pass at once, since each block runs only once.
    const at::Tensor features =
        !modulated && batch.contains(kPictureFeatures)
            ? batch.at(kPictureFeatures)
            : eye.encoder->Forward(at::cat(pictures), conditions);
    classes = features.slice(1, 0, 1);
    // AR-VRM resamples DINOv2's class token too.
    patches = eye.resampler->Forward(features.slice(1, modulated ? 0 : 1));
  }
  std::vector<View> views;
  for (int64_t i = 0, first = 0; i < std::ssize(slots); ++i) {
    const auto place = [&](const nn::Linear* embedding, const at::Tensor& x) {
      const at::Tensor own =
          embedding->Forward(x.narrow(0, first, slots[i].size(0)))
              .to(at::kFloat);
      return own.new_zeros({valid.numel(), own.size(1), own.size(2)})
          .index_copy(0, slots[i], own)
          .unflatten(0, valid.sizes());
    };
    views.push_back({place(eye.class_embeddings[i], classes),
                     place(eye.patch_embeddings[i], patches)});
    first += slots[i].size(0);
  }
  return views;
}

Observer::Observed Observer::Forward(const Batch& batch) const {
  const at::Tensor& valid = batch.at(kValid);
  Observed observed;
  for (int i = 0; i < settings_.cameras_size(); ++i) {
    observed.pictures.push_back(
        PreparePictures(batch.at(CameraKey(kPictures, i)), settings_));
  }
  const at::Tensor instructions = EmbedInstructions(batch);
  std::vector<View> views;
  std::vector<View> dino_views;
  if (mae_) views = Look(*mae_, batch, observed.pictures, {});
  if (dino_) dino_views = Look(*dino_, batch, observed.pictures, instructions);

  std::vector<at::Tensor> tokens;
  std::vector<at::Tensor> usable;
  std::vector<at::Tensor> places;
  const auto add = [&](int64_t place, const at::Tensor& group,
                       const at::Tensor& seen) {
    tokens.push_back(group);
    usable.push_back(seen.unsqueeze(2).expand({-1, -1, group.size(2)}));
    places.push_back(at::arange(place, place + group.size(2),
                                valid.options().dtype(at::kLong)));
  };
  const at::Tensor time =
      steps_->Values().narrow(0, 0, valid.size(1)).unsqueeze(1);
  add(Layout::kInstructionPlace, instructions.unsqueeze(1).unsqueeze(1) + time,
      valid);
  if (state_) add(Layout::kStatePlace, EmbedStates(batch) + time, valid);
  for (int64_t i = 0; i < std::ssize(views); ++i) {
    std::vector<at::Tensor> group = {views[i].patches + time,
                                     views[i].class_token + time};
    if (dino_) {
      group.push_back(dino_views[i].class_token + time);
      // AR-VRM's weights were trained without the first camera's time here.
      group.push_back(i == 0 ? dino_views[i].patches
                             : dino_views[i].patches + time);
    }
    add(Layout(settings_).camera(i), at::cat(group, 2),
        batch.at(CameraKey(kSeen, i)));
  }
  observed.tokens = at::cat(tokens, 2);
  observed.usable = at::cat(usable, 2);
  observed.places = at::cat(places);
  return observed;
}

std::vector<InputEncoder::Slot> Observer::AddTextSlots(Batch& batch) const {
  const at::Tensor& ids = batch.at(kIds);
  const at::Tensor features = batch[kTextFeatures] =
      at::empty({ids.size(0), settings_.text().projection_dim()});
  std::vector<InputEncoder::Slot> slots(ids.size(0));
  for (int64_t i = 0; i < ids.size(0); ++i) {
    slots[i] = {ids[i].narrow(0, 0, batch.at(kEnds)[i].item<int64_t>() + 1),
                features[i]};
  }
  return slots;
}

std::vector<InputEncoder::Slot> Observer::AddPictureSlots(Batch& batch) const {
  std::vector<InputEncoder::Slot> slots;
  for (int i = 0; i < settings_.cameras_size(); ++i) {
    for (const at::Tensor& pixels : batch.at(CameraKey(kPictures, i)).unbind())
      slots.push_back({pixels, {}});
  }
  const int64_t side = settings_.rgb_shape() / settings_.patch_size();
  const at::Tensor features = batch[kPictureFeatures] = at::empty(
      {std::ssize(slots), 1 + side * side, settings_.vision().hidden_size()});
  for (int64_t i = 0; i < std::ssize(slots); ++i) slots[i].output = features[i];
  return slots;
}

std::vector<InputEncoder> Observer::Encoders() const {
  std::vector<InputEncoder> encoders = {
      {.name = kClip,
       .module = text_,
       .settings = settings_.text().SerializeAsString(),
       .reads_pictures = false,
       .add_slots = [this](Batch& batch) { return AddTextSlots(batch); },
       .encode =
           [this](const at::Tensor& ids) {
             return text_->Forward(ids.unsqueeze(0),
                                   ids.new_full({1}, ids.size(0) - 1))[0];
           }}};
  if (!mae_) return encoders;
  encoders.push_back(
      {.name = kMae,
       .module = mae_->encoder,
       .settings = absl::StrCat(
           settings_.rgb_shape(), " ", settings_.rgb_antialias(), " ",
           settings_.patch_size(), " ", settings_.vision().SerializeAsString()),
       .reads_pictures = true,
       .add_slots = [this](Batch& batch) { return AddPictureSlots(batch); },
       .encode =
           [this](const at::Tensor& pixels) {
             return mae_->encoder->Forward(
                 PreparePictures(pixels.unsqueeze(0), settings_))[0];
           }});
  return encoders;
}

}  // namespace vla::gr1
