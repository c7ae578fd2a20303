// Compares LingBot-VLA with what upstream's own code computed at a tiny size.
// docs/models/lingbot.md says how the references were made.
#include "absl/strings/str_replace.h"
#include "tests/support/engine.h"
#include "worker/models/lingbot/batcher.h"
#include "worker/models/lingbot/statistics.h"
#include "worker/nn/tower.h"
#include "worker/train/pretrained.h"

namespace vla::test::lingbot_reference {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kTolerance = 1e-4;
constexpr std::array kCameras = {"base_0_rgb", "left_wrist_0_rgb",
                                 "right_wrist_0_rgb"};
constexpr char kExpertVision[] =
    "enable_expert_vision: true expert_vision { depth: 2 hidden_size: 16 "
    "intermediate_size: 24 num_heads: 2 patch_size: 4 } ";
constexpr char kDepth[] =
    "align_params { depth_loss_weight: 0.5 num_task_tokens: 2 "
    "num_backbone_tokens: 16 dim_out: 6 num_heads: 2 dim_head: 4 } ";

fs::path Reference(const std::string& name) {
  return SourcePath("tests/reference/lingbot") / name;
}

Json ReferenceJson(const std::string& name) {
  return Json::parse(Contents(Reference(name)));
}

at::Tensor Stored(const std::string& key) {
  static const auto* const tensors = [] {
    auto* all = new TensorMap();
    for (const std::string file : {"expected", "inputs", "resize"})
      all->merge(Must(ReadSafetensors(Reference(file + ".safetensors"))));
    return all;
  }();
  return tensors->at(key);
}

void ExpectMatch(const std::string& key, const at::Tensor& actual,
                 const at::Tensor& expected) {
  const double error = RelativeError(actual, expected);
  EXPECT_LT(error, kTolerance) << key;
  std::cout << key << ": relative error " << error << "\n";
}

// Data set 0 has all three cameras, and 1 lacks the middle one.
v1::DataProfile TwoRobots() {
  auto data = Parse<v1::DataProfile>(R"(
      features { name: 'observation.state' vector { width: 2 } }
      features { name: 'action' vector { width: 3 } })");
  for (const char* name : kCameras) {
    v1::Feature& camera = *data.add_features();
    camera.set_name(name);
    camera.mutable_camera();
    v1::Feature& teacher = *data.add_features();
    teacher.set_name(lingbot::TeacherColumn(name));
    teacher.mutable_target();
  }
  data = OneRobot(2, OneRobot(2, data));
  data.mutable_datasets(1)->mutable_features()->DeleteSubrange(4, 2);
  return data;
}

Samples MakeSamples(std::vector<int64_t> datasets) {
  Samples samples = {{{kState, Stored("state").unsqueeze(1)},
                      {kAction, Stored("actions")},
                      {PaddingKey(kAction), at::zeros({2, 4}, at::kBool)}},
                     std::move(datasets),
                     {"pick the block", "Stack 2 cups, then wipe the table."}};
  for (int i = 0; const std::string name : kCameras) {
    samples.tensors[name] = Stored("pictures." + name).unsqueeze(1);
    samples.tensors[lingbot::TeacherColumn(name)] =
        Stored("depth_targets").view({2, 3, 1, -1}).select(1, i++);
  }
  return samples;
}

Samples Only(int64_t i, const Samples& samples) {
  Samples one = {{}, {samples.datasets[i]}, {samples.tasks[i]}};
  for (const auto& [key, tensor] : samples.tensors)
    one.tensors[key] = tensor.narrow(0, i, 1);
  return one;
}

class LingBotReferenceTest : public ::testing::Test {
 protected:
  // The lengths and widths come from upstream's config.json.
  void Load(const std::string& name, const std::string& settings = "") {
    auto job = Parse<v1::Job>(
        "model { lingbot { chunk_size: 4 expert { hidden_size: 12 "
        "intermediate_size: 10 } " +
        settings + "} }");
    v1::LingBotSettings& own = *job.mutable_model()->mutable_lingbot();
    own.set_config_path(Reference("qwen_config.json"));
    own.set_tokenizer_path(Reference("../wall_x/qwen"));
    job.add_pretrained()->set_path(Reference("base.safetensors"));
    job.add_pretrained()->set_path(Reference(name + ".safetensors"));
    model_ = Must(NewModel(job, Described(TwoRobots())));
    model_->Allocate(TestDevice());
    const PretrainedWeights found = Must(FindPretrained(job, job, *model_));
    Must(found.filling.Apply(*model_, 0, [] {}));
    for (const auto& [tensor, values] : model_->Tensors())
      EXPECT_TRUE(found.filling.Touches(tensor)) << tensor;
  }

  Batch Prepare(const Samples& samples) const {
    return model_->Prepare(samples,
                           std::vector<uint64_t>(samples.datasets.size()));
  }

  Batch WithReferenceNoise(const Samples& samples) const {
    Batch batch = Prepare(samples);
    batch[two_towers::kNoise] = Stored("noise").unsqueeze(1);
    batch[two_towers::kTimes] = Stored("times").unsqueeze(1);
    return batch;
  }

  void ExpectCaseMatches(const std::string& name, int64_t dataset = 1) const {
    Samples samples = MakeSamples({dataset, dataset});
    ExpectMatch(name + "/loss", Backward(samples), Stored(name + "/loss"));
    ExpectGradientsMatch(name);
    samples.tensors.erase(kAction);
    ExpectMatch(
        name + "/actions",
        model_->Predict(ToDevice(WithReferenceNoise(samples), TestDevice())),
        Stored(name + "/actions").narrow(2, 0, 3));
  }

  at::Tensor Backward(const Samples& samples) const {
    const Batch batch = WithReferenceNoise(samples);
    const auto sums = model_->LossSums(ToDevice(batch, TestDevice()));
    const auto counts = model_->LossCounts(batch);
    at::Tensor loss = at::zeros({}, TestDevice());
    for (size_t i = 0; i < sums.size(); ++i) {
      loss = loss + model_->LossTerms()[i].weight * sums[i].sum() /
                        counts[i].sum().item<double>();
    }
    loss.backward();
    return loss;
  }

  // Some entries of all together, and each tensor's entries and norm. Exactly
  // those that upstream leaves without a gradient are frozen.
  void ExpectGradientsMatch(const std::string& name) const {
    const at::Tensor expected = Stored(name + "/gradients");
    const at::Tensor norms = Stored(name + "/gradient_norms");
    const auto most = Stored("most").item<int64_t>();
    std::vector<nn::Weight> weights = model_->Weights();
    std::erase_if(weights, [](const nn::Weight& weight) {
      return !weight.is_parameter && !weight.name.ends_with("mask_token");
    });
    std::ranges::sort(weights, {}, &nn::Weight::name);
    ASSERT_EQ(std::ssize(weights), norms.numel());
    std::vector<at::Tensor> parts;
    int64_t offset = 0;
    double worst = 0;
    for (const nn::Weight& weight : weights) {
      const at::Tensor all = weight.tensor.grad().defined()
                                 ? weight.tensor.grad().flatten().cpu()
                                 : at::zeros({weight.tensor.numel()});
      const at::Tensor norm = norms[std::ssize(parts)];
      const at::Tensor& part =
          parts.emplace_back(all.slice(0, 0, {}, all.numel() / most | 1));
      const at::Tensor wanted = expected.narrow(0, offset, part.numel());
      offset += part.numel();
      const bool reached = norm.item<double>() > 0;
      EXPECT_EQ(weight.is_parameter && !model_->GroupOf(weight).frozen(),
                reached)
          << weight.name;
      if (!reached) continue;
      double error = RelativeError(all.norm(), norm);
      if ((wanted.norm() > 1e-5 * expected.norm()).item<bool>())
        error = std::max(error, RelativeError(part, wanted));
      EXPECT_LT(error, kTolerance) << weight.name;
      worst = std::max(worst, error);
    }
    std::cout << name << ": worst tensor's relative error " << worst << "\n";
    ExpectMatch(name + "/gradients", at::cat(parts), expected);
  }

  std::unique_ptr<Model> model_;
};

// Upstream's loss is of a joint pass, and ours of one on the VLM's cache.
TEST_F(LingBotReferenceTest, TheReleasedRecipeMatchesUpstream) {
  Load("released", "loss_type: L1_FM");
  ExpectCaseMatches("released");
}

TEST_F(LingBotReferenceTest, PlainNormsAndACausalVlmMatchUpstream) {
  Load("plain_causal", "adanorm_time: false vlm_causal: true");
  ExpectCaseMatches("plain_causal");
}

TEST_F(LingBotReferenceTest, SplitGatesAndASeparateTimeMatchUpstream) {
  Load("split_gate",
       "split_gate_liner: true separate_time_proj: true final_norm_adanorm: "
       "true");
  ExpectCaseMatches("split_gate");
}

TEST_F(LingBotReferenceTest, JointGatesHeadNormsAndInsulationMatchUpstream) {
  Load("joint_gate_ki", "nosplit_gate_liner: true norm_qkv: true use_ki: true");
  ExpectCaseMatches("joint_gate_ki");
  Load("joint_gate_ki", "nosplit_gate_liner: true norm_qkv: true");
  Backward(MakeSamples({1, 1}));
  ExpectGradientsMatch("joint_gate_ki/without_ki");
}

TEST_F(LingBotReferenceTest, DepthDistillationMatchesUpstream) {
  Load("depth_query", absl::StrCat(kDepth, "loss_type: L1_FM"));
  ExpectCaseMatches("depth_query");
}

TEST_F(LingBotReferenceTest, TheExpertsOwnVisionMatchesUpstream) {
  Load("expert_vision", absl::StrCat(kExpertVision, "loss_type: L1_FM"));
  ExpectCaseMatches("expert_vision", /*dataset=*/0);
}

TEST_F(LingBotReferenceTest, ASampleDoesNotDependOnItsBatch) {
  for (const auto& [name, settings] :
       {std::pair("depth_query", kDepth),
        std::pair("expert_vision", kExpertVision)}) {
    Load(name, absl::StrCat(settings, "noise_draws: 3 vlm_causal: true"));
    const auto sums = [&](const Samples& samples) {
      return at::stack(
          model_->LossSums(ToDevice(Prepare(samples), TestDevice())), 1);
    };
    const Samples both = MakeSamples({1, 0});
    const at::Tensor apart =
        at::cat({sums(Only(0, both)), sums(Only(1, both))});
    EXPECT_LT(RelativeError(sums(both), apart), 1e-5) << name;
  }
}

TEST_F(LingBotReferenceTest, DrawsOfASampleAreSeparatePasses) {
  Load("released", "noise_draws: 2");
  const Batch batch = ToDevice(Prepare(MakeSamples({0, 1})), TestDevice());
  const auto errors_of = [&](int64_t draw) {
    Batch one = batch;
    for (const char* key : {two_towers::kNoise, two_towers::kTimes})
      one[key] = batch.at(key).narrow(1, draw, 1);
    return model_->LossSums(one)[0];
  };
  EXPECT_LT(
      RelativeError(model_->LossSums(batch)[0], errors_of(0) + errors_of(1)),
      1e-5);
}

TEST_F(LingBotReferenceTest, InstructionsGetUpstreamsTokens) {
  Load("released");
  Samples samples = Only(0, MakeSamples({0, 0}));
  for (const Json& entry : ReferenceJson("text.json")) {
    samples.tasks = {entry.at("task")};
    const auto ids = entry.at("ids").get<std::vector<int64_t>>();
    const Batch batch = Prepare(samples);
    EXPECT_TRUE(batch.at(two_towers::kIds)[0].equal(at::tensor(ids))) << entry;
    EXPECT_EQ(batch.at(two_towers::kTruncated).item<bool>(), ids.size() == 20);
  }
}

TEST_F(LingBotReferenceTest, PicturesAreStretchedAsUpstreamsServerDoes) {
  Load("released");
  for (const std::string way : {"down", "up"}) {
    Samples samples = Only(0, MakeSamples({0, 0}));
    samples.tensors[kCameras[0]] =
        Stored(way + "/input").unsqueeze(0).unsqueeze(0);
    const at::Tensor levels =
        Prepare(samples).at(two_towers::kPictures)[0].to(at::kInt) -
        Stored(way + "/server");
    EXPECT_LE(levels.abs().max().item<int>(), 1) << way;
  }
}

TEST(TowerTest, APassOnTheCacheEqualsAJointPass) {
  nn::Tower tower({.layers = 3,
                   .attention = {16, 4, 2, 6},
                   .mlp_width = 20,
                   .norm_epsilon = 1e-6,
                   .rotary_base = 10000,
                   .deviation = 0.3});
  tower.Allocate(TestDevice());
  tower.Initialize(0);
  const at::Tensor places = at::arange(9, TestDevice());
  const at::Tensor inputs = at::randn({1, 9, 16}).to(TestDevice());
  const at::Tensor blocks = (places - 5).sign();
  const auto pass = [&](int64_t first, int64_t end) {
    return nn::Tower::Pass{
        inputs.slice(1, first, end), places.slice(0, first, end).unsqueeze(0),
        (blocks.slice(0, 0, end) <= blocks.slice(0, first, end).unsqueeze(1))
            .unsqueeze(0)};
  };
  at::Tensor joint;
  tower.Lead(pass(0, 9), &joint);
  EXPECT_LT(RelativeError(tower.Follow(pass(5, 9), tower.Lead(pass(0, 5))),
                          joint.slice(1, 5)),
            1e-5);
}

// A robot whose measured statistics are of no use: it never moved.
v1::DataProfile StillRobot(int width, v1::Normalization::Mode mode) {
  v1::DataProfile data;
  for (const char* name : {kState, kAction}) {
    v1::Feature& feature = *data.add_features();
    feature.set_name(name);
    v1::Feature::Vector& vector = *feature.mutable_vector();
    vector.set_width(width);
    vector.set_normalization(mode);
    v1::Feature::Statistics& all = *vector.mutable_statistics();
    for (auto* list : {all.mutable_mean(), all.mutable_std(), all.mutable_min(),
                       all.mutable_max(), all.mutable_q01(), all.mutable_q99()})
      list->Resize(width, 0);
  }
  return OneRobot(1, data);
}

void ExpectScalingMatches(const v1::DataProfile& data, const Json& input,
                          const Json& expected) {
  const auto tensor = [](const Json& list) {
    return at::tensor(list.get<std::vector<float>>()).view({1, 1, -1});
  };
  const Embodiments embodiments(data);
  const at::Tensor first = at::zeros({1}, at::kLong);
  TensorMap samples = {{kState, tensor(input)},
                       {kAction, tensor(input)},
                       {PaddingKey(kAction), at::zeros({1, 1}, at::kBool)}};
  const at::Tensor origins = embodiments.Normalize(first, samples);
  for (const char* name : {kState, kAction}) {
    EXPECT_LT(
        RelativeError(samples.at(name), tensor(expected["normalize"][name])),
        1e-6);
  }
  EXPECT_LT(
      RelativeError(embodiments.RestoreActions(first, origins, tensor(input)),
                    tensor(expected["unnormalize"][kAction])),
      1e-6);
}

TEST(LingBotStatisticsTest, EveryModeScalesAsUpstreamDoesAndIsExportedSo) {
  const Json recorded = ReferenceJson("normalizer.json");
  const TempDir dir;
  using Mode = v1::Normalization;
  for (const auto& [layout, type, mode] :
       {std::tuple("robotwin", "bounds_99_woclip", Mode::QUANTILES),
        std::tuple("customized", "bounds_99_woclip", Mode::QUANTILES),
        std::tuple("customized", "meanstd", Mode::MEAN_STD),
        std::tuple("customized", "std", Mode::STD),
        std::tuple("customized", "minmax", Mode::MIN_MAX),
        std::tuple("customized", "identity", Mode::IDENTITY)}) {
    SCOPED_TRACE(absl::StrCat(layout, " ", type));
    const Json& input = recorded[layout]["input"];
    const auto width = static_cast<int>(input.size());
    const bool split = width == 14;
    v1::DataProfile data = StillRobot(width, mode);
    Must(lingbot::ApplyStatisticsFile(
        Reference(split ? "norm_stats_robotwin.json"
                        : "norm_stats_custom.json"),
        data));
    ExpectScalingMatches(data, input, recorded[layout][type]);

    // Upstream's server reads only the quantiles, and only the split keys.
    Json file = lingbot::StatisticsJson(data.datasets(0));
    if (split) {
      for (const char* name : {kState, kAction}) file["norm_stats"].erase(name);
    }
    data = StillRobot(width, Mode::QUANTILES);
    Must(lingbot::ApplyStatisticsFile(Write(dir / "stats.json", file.dump()),
                                      data));
    ExpectScalingMatches(data, input, recorded[layout][type]);
  }
}

// A model has no memory until it is given some.
TEST(LingBotShapesTest, TheReleasedSizeHasUpstreamsTensors) {
  const Json recorded = ReferenceJson("released_shapes.json");
  std::map<std::string, std::vector<int64_t>> expected;
  std::string settings;
  for (const auto& [part, keys] :
       {std::pair("released", ""), std::pair("depth", "align_params {} "),
        std::pair("expert_vision", "enable_expert_vision: true ")}) {
    for (const auto& [name, shape] : recorded[part]["shapes"].items()) {
      const int count =
          recorded[part]["counts"].value(name.substr(0, name.find(".N.")), 1);
      for (int i = 0; i < count; ++i) {
        shape.get_to(expected[absl::StrReplaceAll(
            name, {{".N.", absl::StrCat(".", i, ".")}})]);
      }
    }
    if (std::string_view(part) == "depth")
      expected[lingbot::kDepthQueries] = {256, 2048};
    auto job = Parse<v1::Job>("model { lingbot {" + (settings += keys) + "} }");
    job.add_pretrained()->set_path("/nowhere/model.safetensors");
    job.mutable_model()->mutable_lingbot()->set_tokenizer_path(
        Reference("../wall_x/qwen"));
    std::map<std::string, std::vector<int64_t>> actual;
    for (const auto& [name, tensor] :
         Must(NewModel(job, Described(TwoRobots())))->Tensors())
      actual[name] = tensor.sizes().vec();
    EXPECT_EQ(actual, expected) << part;
  }
}

}  // namespace
}  // namespace vla::test::lingbot_reference
