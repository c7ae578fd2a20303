#include "tests/support/engine.h"

#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <cstdlib>
#include <future>
#include <latch>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "common/base/random.h"
#include "worker/train/device.h"

namespace vla::test {
namespace {

constexpr int kWidth = 3;

class SyntheticReader final : public SampleReader {
 public:
  explicit SyntheticReader(const SyntheticData& data) : data_(data) {}
  absl::StatusOr<Samples> Read(std::span<const int64_t> samples) override {
    return data_.Read(samples);
  }

 private:
  const SyntheticData& data_;
};

v1::Feature Vector(const std::string& name) {
  auto feature = Parse<v1::Feature>(R"(
      vector { normalization: MEAN_STD statistics {
        mean: [0.1, 0, -0.1] std: [1, 2, 0.5] min: [-3, -3, -3] max: [3, 3, 3] } })");
  feature.set_name(name);
  feature.mutable_vector()->set_width(kWidth);
  return feature;
}

void AddCamera(const std::string& name, SyntheticData::Cameras size,
               v1::DataProfile& data) {
  v1::Feature& camera = *data.add_features();
  camera.set_name("observation.images." + name);
  camera.mutable_camera()->set_height(size.height);
  camera.mutable_camera()->set_width(size.width);
}

// A model that draws gets smooth ones, which it can learn.
at::Tensor RandomFrames(int64_t count, const v1::Feature::Camera& camera,
                        const at::Generator& generator) {
  const auto size = SeenSize({}, camera);
  if (camera.resized().empty())
    return at::randint(256, {count, size[0], size[1], 3}, generator, at::kByte);
  return at::upsample_bilinear2d(255 * at::rand({count, 3, 2, 2}, generator),
                                 size, true)
      .permute({0, 2, 3, 1})
      .to(at::kByte);
}

Conversation CountingLesson(int64_t sample) {
  std::string answer = "I count";
  for (int64_t i = 0; i <= sample % 4; ++i)
    absl::StrAppend(&answer, " ", sample + i);
  return {{Turn::Role::kUser, {absl::StrCat("Count from ", sample)}},
          {Turn::Role::kAssistant, {answer}}};
}

}  // namespace

at::Device TestDevice() {
  static const at::Device device = [] {
    const char* chosen = std::getenv("VLA_TEST_DEVICE");
    const bool cuda = chosen && std::string_view(chosen) == "cuda";
    return Must(SetUpDevice(
        Parse<v1::Job>(absl::StrCat("train { deterministic: true tf32: false } "
                                    "resources { threads: 1 device: ",
                                    cuda ? "CUDA }" : "CPU }")),
        0));
  }();
  return device;
}

bool HasRoomFor(int ranks) {
  return TestDevice().is_cpu() ||
         at::getNumGPUs() >= static_cast<size_t>(ranks);
}

at::Tensor Uniform(uint64_t seed, at::IntArrayRef shape) {
  at::Tensor values = at::empty(shape, at::kDouble);
  RandomStream random(seed);
  std::generate_n(values.data_ptr<double>(), values.numel(),
                  [&] { return random.Uniform(); });
  return values;
}

double RelativeError(const at::Tensor& actual, const at::Tensor& expected) {
  const at::Tensor reference = expected.to(at::kCPU, at::kDouble);
  TORCH_CHECK(actual.sizes() == expected.sizes(), actual.sizes(),
              expected.sizes());
  return ((actual.to(at::kCPU, at::kDouble) - reference).norm() /
          reference.norm())
      .item<double>();
}

const std::map<std::string, std::string>& TinyModels() {
  constexpr char kWallX[] =
      "wall_x { action_horizon: 4 resolution: 16 decoder { hidden_size: 16 "
      "intermediate_size: 24 num_hidden_layers: 2 num_attention_heads: 2 "
      "num_key_value_heads: 1 initializer_range: 0.2 } vision { depth: 2 "
      "hidden_size: 8 intermediate_size: 12 num_heads: 1 patch_size: 2 "
      "window_size: 8 }";
  constexpr char kLingBot[] =
      "lingbot { chunk_size: 4 img_size: 8 decoder { hidden_size: 16 "
      "intermediate_size: 24 num_hidden_layers: 2 num_attention_heads: 2 "
      "num_key_value_heads: 1 initializer_range: 0.2 } vision { depth: 2 "
      "hidden_size: 8 intermediate_size: 12 num_heads: 1 patch_size: 2 } "
      "expert { hidden_size: 12 intermediate_size: 16 } ";
  constexpr char kLingBotVariants[] =
      "split_gate_liner: true final_norm_adanorm: true "
      "separate_time_proj: true "
      "norm_qkv: true enable_expert_vision: true expert_vision { depth: 1 "
      "hidden_size: 8 intermediate_size: 8 num_heads: 1 patch_size: 4 } "
      "align_params { num_task_tokens: 2 num_backbone_tokens: 4 dim_out: 3 "
      "num_heads: 2 dim_head: 4 lr_factor: 2 } ";
  constexpr char kGr1[] =
      "gr1 { seq_len: 3 chunk_size: 2 skip_frame: 1 embed_dim: 16 n_layer: 2 "
      "n_head: 2 n_positions: 96 dropout: 0 rgb_shape: 8 patch_size: 4 "
      "decoder_depth: 1 decoder_heads: 2 resampler_depth: 1 "
      "resampler_dim_head: 4 resampler_heads: 2 resampler_num_latents: 2 "
      "vision { depth: 1 hidden_size: 8 num_heads: 2 image_size: 8 } "
      "text { depth: 1 hidden_size: 8 num_heads: 2 projection_dim: 4 } ";
  constexpr char kArVrm[] =
      "frozen_visual: false frozen_text: false binary_gripper: true "
      "binary_gripper_state: true dino { depth: 2 hidden_size: 8 num_heads: 2 "
      "patch_size: 4 image_size: 12 } ";
  constexpr char kForeAct[] =
      "foreact { views { name: 'top' size: [32, 32] } vae { latent_channels: 4 "
      "encoder_block_out_channels: [4, 8, 8, 8] residual_stages: 3 "
      "encoder_layers_per_block: [1, 1, 1, 1] attention_head_dim: 4 } ";
  constexpr char kFlow[] =
      "text_encoder { hidden_size: 8 intermediate_size: 8 num_hidden_layers: 2 "
      "num_attention_heads: 2 num_key_value_heads: 1 head_dim: 4 } transformer "
      "{ "
      "num_layers: 2 num_attention_heads: 2 attention_head_dim: 12 "
      "num_cross_attention_heads: 2 } ";
  constexpr char kUnfrozen[] =
      "views { name: 'wrist' size: [32, 64] } noise_draws: 2 "
      "modules_to_unfreeze: ['vae', 'mllm_backbone'] ";
  constexpr char kPi0[] =
      "{ chunk_size: 4 image_resolution: 8 patch_size: 4 max_action_dim: 4 "
      "decoder { "
      "hidden_size: 16 intermediate_size: 24 num_hidden_layers: 2 "
      "num_attention_heads: 2 head_dim: 8 } vision { hidden_size: 8 "
      "intermediate_size: 12 num_hidden_layers: 2 num_attention_heads: 2 } "
      "expert { hidden_size: 16 intermediate_size: 24 } }";
  static const auto* const models = new std::map<std::string, std::string>{
      {"act",
       "act { chunk_size: 4 n_action_steps: 4 dim_model: 16 n_heads: 2 "
       "dim_feedforward: 32 n_encoder_layers: 1 n_vae_encoder_layers: 1 "
       "latent_dim: 4 dropout: 0 }"},
      {"foreact", absl::StrCat(kForeAct, kFlow, "}")},
      {"foreact_autoencoder",
       absl::StrCat(kForeAct, "objective: AUTOENCODER }")},
      {"foreact_unfrozen", absl::StrCat(kForeAct, kFlow, kUnfrozen, "}")},
      {"gr1", absl::StrCat(kGr1, "}")},
      {"gr1_ar_vrm", absl::StrCat(kGr1, kArVrm, "}")},
      {"lingbot", absl::StrCat(kLingBot, "}")},
      {"lingbot_variants", absl::StrCat(kLingBot, kLingBotVariants, "}")},
      {"lm",
       "lm { decoder { hidden_size: 16 intermediate_size: 24 "
       "num_hidden_layers: 2 "
       "num_attention_heads: 2 num_key_value_heads: 1 initializer_range: 0.2 } "
       "}"},
      {"pi0", absl::StrCat("pi0 ", kPi0)},
      {"pi05", absl::StrCat("pi05 ", kPi0)},
      {"wall_x", absl::StrCat(kWallX, "}")},
      {"wall_x_fast", absl::StrCat(kWallX, " mode: FAST }")}};
  return *models;
}

v1::Job TinyJob(const std::string& changes) {
  return Parse(changes, Parse<v1::Job>("model {" + TinyModels().at("act") + R"(}
      train { steps: 6 batch_size: 6 micro_batch_size: 2
              optimizer { lr: 1e-3 betas: [0.9, 0.999] } }
      checkpoint { every_steps: 2 })"));
}

v1::DataProfile OneRobot(int64_t samples, v1::DataProfile data) {
  data.set_training_samples(samples);
  v1::DatasetProfile& dataset = *data.add_datasets();
  dataset.set_name("robot");
  dataset.set_training_samples(samples);
  dataset.set_share(1);
  *dataset.mutable_features() = data.features();
  return data;
}

SyntheticData::SyntheticData(const v1::Job& job, Cameras cameras,
                             int64_t samples) {
  description.set_fingerprint("synthetic");
  if (job.model().has_lm()) {
    description = OneRobot(samples, description);
    description.mutable_datasets(0)->set_conversations(true);
    return;
  }
  *description.add_features() = Vector(kState);
  const v1::LingBotSettings& lingbot = job.model().lingbot();
  const bool draws = FamilyOf(job).SizesPictures();
  if (cameras.count > 0 || draws || lingbot.has_align_params())
    AddCamera("top", cameras, description);
  if (draws) AddCamera("wrist", cameras, description);
  for (int i = 1; i < cameras.count; ++i)
    AddCamera(absl::StrCat("side", i), cameras, description);
  if (lingbot.has_align_params()) {
    v1::Feature& teacher = *description.add_features();
    teacher.set_name("depth_features.top");
    teacher.mutable_target()->set_width(
        lingbot.align_params().num_backbone_tokens() *
        lingbot.align_params().dim_out());
  }
  *description.add_features() = Vector(kAction);
  v1::Feature& task = *description.add_features();
  task.set_name(kTask);
  task.mutable_text();
  needs_ = Must(FamilyOf(job).Needs(job, description));
  v1::DataProfile offered;
  offered.mutable_features()->Swap(description.mutable_features());
  for (v1::Feature& feature : *offered.mutable_features()) {
    const auto window =
        std::ranges::find(needs_.windows, feature.name(), &Window::feature);
    if (window == needs_.windows.end()) continue;
    if (draws && feature.has_camera())
      feature.mutable_camera()->MergeFrom(window->camera);
    *description.add_features() = feature;
  }
  description = OneRobot(samples, description);
}

std::unique_ptr<SampleReader> SyntheticData::NewReader() const {
  return std::make_unique<SyntheticReader>(*this);
}

Samples SyntheticData::Read(std::span<const int64_t> samples) const {
  Samples read = {{}, std::vector<int64_t>(samples.size())};
  std::map<std::string, std::vector<at::Tensor>> parts;
  for (const int64_t sample : samples) {
    if (description.datasets(0).conversations())
      read.conversations.push_back(CountingLesson(sample));
    const at::Generator generator = at::detail::createCPUGenerator(sample);
    const at::Tensor state = at::randn({kWidth}, generator);
    for (const Window& window : needs_.windows) {
      if (window.feature == kTask) {
        read.tasks.emplace_back(sample % 3 == 0 ? "wave" : "pick up the cup");
        continue;
      }
      const int64_t length = std::ssize(window.offsets);
      at::Tensor values = state * at::arange(1, length + 1).unsqueeze(1).sin();
      const v1::Feature& feature = *FindFeature(description, window.feature);
      if (feature.has_target()) {
        values = at::randn({length, feature.target().width()}, generator);
      } else if (feature.has_camera()) {
        values = RandomFrames(length, feature.camera(), generator);
      } else if (poisoned.contains(sample)) {
        values.fill_(std::numeric_limits<double>::infinity());
      }
      parts[window.feature].push_back(values);
      parts[PaddingKey(window.feature)].push_back(
          at::arange(length) >= std::max<int64_t>(1, length - sample % 4));
    }
  }
  for (const auto& [key, tensors] : parts)
    read.tensors[key] = at::stack(tensors);
  return read;
}

absl::StatusOr<std::unique_ptr<Model>> NewModel(const v1::Job& job,
                                                const SampleSource& source) {
  v1::DataProfile data = source.profile();
  VLA_ASSIGN_OR_RETURN(const Assets assets,
                       FamilyOf(job).Begin(job, source, data));
  return BuildModel(job, data, assets);
}

std::vector<double> Recorder::Losses() const {
  std::vector<double> losses(steps.size());
  std::ranges::transform(steps, losses.begin(), &v1::Step::loss);
  return losses;
}

void OnRanks(int size, const std::function<void(const Collective&)>& body) {
  const bool cuda = TestDevice().is_cuda();
  Rendezvous host = Must(Rendezvous::Open());
  const std::string address = host.address;
  std::latch all_done(size);
  std::vector<std::future<void>> ranks(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks[rank] = std::async(std::launch::async, [&, rank] {
      const at::Device device =
          cuda ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(rank))
               : at::kCPU;
      const c10::DeviceGuard on_device(device);
      const Collective joined = Must(Collective::Join(
          {rank, size, device,
           rank == 0 ? std::move(host) : Rendezvous{address, {}}}));
      // No connection closes early, and NCCL's ranks must all close at once.
      const absl::Cleanup wait = [&] { all_done.arrive_and_wait(); };
      body(joined);
    });
  }
  for (auto& rank : ranks) rank.get();
}

Recorder TrainAlone(const v1::Job& job, const SampleSource& data,
                    const fs::path& folder,
                    const std::vector<fs::path>& resume_from,
                    at::Device device) {
  Recorder recorder;
  const Collective alone(device);
  const int attempt = resume_from.empty() ? 1 : 2;
  recorder.status =
      Train({job, data, alone, recorder, {folder, attempt}, resume_from});
  return recorder;
}

::testing::AssertionResult SameBits(const fs::path& a, const fs::path& b) {
  for (const std::string& file : NamesIn(a)) {
    if (file.ends_with(".safetensors") &&
        Contents(a / file) != Contents(b / file)) {
      return ::testing::AssertionFailure()
             << a / file << " differs from " << b / file;
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult Close(const std::vector<double>& actual,
                                 const std::vector<double>& expected,
                                 double tolerance) {
  if (!expected.empty() &&
      std::ranges::equal(actual, expected, [&](double a, double b) {
        return std::abs(a - b) <= tolerance * std::abs(b);
      })) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << ::testing::PrintToString(actual) << " is not "
         << ::testing::PrintToString(expected);
}

}  // namespace vla::test
