// Compares GR-1 and AR-VRM with what upstream's own code computed at a tiny
// size. docs/models/gr1.md says how the references were made.
#include "absl/strings/str_replace.h"
#include "common/base/proto_json.h"
#include "nlohmann/json.hpp"
#include "tests/support/engine.h"
#include "worker/models/gr1/observer.h"
#include "worker/models/sources.h"
#include "worker/train/pretrained.h"
#include "worker/weights/matching.h"

namespace vla::test::gr1_reference {
namespace {

constexpr double kTolerance = 1e-4;
constexpr int64_t kSteps = 4;
constexpr char kTiny[] = R"(
    seq_len: 4 chunk_size: 3 skip_frame: 2 embed_dim: 16 n_layer: 2 n_head: 2
    n_positions: 128 dropout: 0 rgb_shape: 32 resampler_depth: 2
    resampler_dim_head: 4 resampler_heads: 2 resampler_num_latents: 2
    frozen_visual: false frozen_text: false
    vision { depth: 2 hidden_size: 12 num_heads: 2 image_size: 32 }
    text { depth: 2 hidden_size: 8 num_heads: 2 context_length: 8
           vocab_size: 32 projection_dim: 6 } )";
constexpr char kTinyDino[] =
    "dino { depth: 2 hidden_size: 12 num_heads: 2 patch_size: 8 image_size: 48 "
    "}";

fs::path Reference(const std::string& name) {
  return SourcePath("tests/reference/gr1") / name;
}

TensorMap Stored(const std::string& name) {
  return Must(ReadSafetensors(Reference(name + ".safetensors")));
}

// Data set 1 lacks the second camera.
v1::DataProfile CalvinRobots() {
  const auto data = Parse<v1::DataProfile>(R"(
      features { name: 'rgb_static' camera {} }
      features { name: 'rgb_gripper' camera {} }
      features { name: 'observation.state' vector { width: 7 } }
      features { name: 'action' vector { width: 7 } })");
  v1::DataProfile both = OneRobot(3, OneRobot(3, data));
  both.mutable_datasets(1)->mutable_features()->DeleteSubrange(1, 1);
  return both;
}

v1::Job JobWith(const std::string& settings, const std::string& changes) {
  return Parse(
      "model { gr1 {" + changes + "} }",
      Parse<v1::Job>(
          "model { gr1 { binary_gripper: true binary_gripper_state: true " +
          settings + " } }"));
}

// The references have their own ids, so no tokenizer fits their vocabulary.
std::unique_ptr<Model> Build(const v1::Job& job,
                             const v1::DataProfile& data = CalvinRobots()) {
  const std::vector<std::string> marks = {gr1::kStartOfText, gr1::kEndOfText};
  return Must(FamilyOf(job).Build(
      job, data,
      {{gr1::kSettingsFile, Must(ToJson(Must(gr1::SettleForData(job, data))))},
       {kTokenizerFile,
        Must(Tokenizer::Bytes().WithSpecialTokens(marks)).ToJson()}}));
}

class Gr1ReferenceTest : public ::testing::Test {
 protected:
  void Load(const std::string& name, const std::string& settings = "",
            const v1::DataProfile& data = CalvinRobots()) {
    v1::Job job = JobWith(kTiny, settings);
    v1::Pretrained& entry = *job.add_pretrained() = Parse<v1::Pretrained>(R"(
        rename { from: 'weights/' to: '' }
        allow_unexpected: ['grad*', 'loss*', 'arm', 'gripper_logit', 'future_*'])");
    entry.set_path(Reference(name + ".safetensors"));
    model_ = Build(job, data);
    model_->Allocate(TestDevice());
    Must(Must(FindPretrained(job, job, *model_)).filling.Apply(*model_, 0, [] {
    }));
  }

  // With at most `steps` of each sample's frames.
  Batch Prepare(int64_t steps, bool with_actions, int64_t dataset = 0) const {
    const auto padding = [&](int64_t length) {
      return at::arange(length) >=
             inputs_.at("frames_left").clamp_max(steps).unsqueeze(1);
    };
    Samples samples = {
        {{kState, inputs_.at("state")}, {PaddingKey(kState), padding(kSteps)}},
        {dataset, dataset, dataset}};
    for (const char* camera : {"rgb_static", "rgb_gripper"}) {
      samples.tensors[camera] = inputs_.at(camera).permute({0, 1, 3, 4, 2});
      samples.tensors[PaddingKey(camera)] = padding(kSteps);
    }
    if (with_actions) {
      samples.tensors[kAction] = inputs_.at("actions");
      samples.tensors[PaddingKey(kAction)] = padding(6);
    }
    Batch batch = model_->Prepare(samples, std::vector<uint64_t>(3));
    batch[gr1::kIds] = inputs_.at("ids");
    batch[gr1::kEnds] = inputs_.at("ids").argmax(1);
    return batch;
  }

  // Returns the terms, and leaves the gradients of their weighted sum.
  at::Tensor Backward(const Batch& batch) const {
    const at::Tensor terms =
        at::stack(model_->LossSums(ToDevice(batch, TestDevice())))
            .sum(1)
            .cpu() /
        at::stack(model_->LossCounts(batch)).sum(1).clamp_min(1);
    std::vector<double> weights;
    for (const LossTerm& term : model_->LossTerms())
      weights.push_back(term.weight);
    (terms * at::tensor(weights)).sum().backward();
    return terms.detach();
  }

  void ExpectLossesMatch(const std::string& name) const {
    const at::Tensor ratios = Backward(Prepare(99, /*with_actions=*/true)) /
                              Stored(name).at("losses");
    const auto error = (ratios - 1).abs().max().item<double>();
    EXPECT_LT(error, kTolerance);
    std::cout << name << ": worst loss " << error << "\n";
  }

  // Exactly those that upstream leaves without a gradient are frozen.
  void ExpectGradientsMatch(const std::string& name) const {
    const TensorMap stored = Stored(name);
    double worst = 0;
    for (const nn::Weight& weight : model_->Weights()) {
      const bool whole = stored.contains("grad/" + weight.name);
      const bool reached = whole || stored.contains("gradnorm/" + weight.name);
      EXPECT_EQ(weight.is_parameter && !model_->GroupOf(weight).frozen(),
                reached)
          << weight.name;
      if (!reached) continue;
      const at::Tensor ours = weight.tensor.grad();
      double error = RelativeError(
          whole ? ours : ours.norm(),
          stored.at((whole ? "grad/" : "gradnorm/") + weight.name));
      if (!whole) {
        const at::Tensor& head = stored.at("gradhead/" + weight.name);
        // Against the size that so many entries usually have.
        const at::Tensor usual =
            head.norm() +
            ours.norm().cpu() *
                std::sqrt(64.0 / static_cast<double>(ours.numel()));
        error = std::max(
            error,
            ((ours.flatten().slice(0, 0, 64).cpu() - head).norm() / usual)
                .item<double>());
      }
      EXPECT_LT(error, kTolerance) << weight.name;
      worst = std::max(worst, error);
    }
    std::cout << name << ": worst gradient " << worst << "\n";
  }

  // After each number of observations, as a robot would ask.
  void ExpectActionsMatch(const std::string& name) const {
    const TensorMap stored = Stored(name);
    const at::Tensor expected =
        at::cat({stored.at("arm"),
                 at::where(stored.at("gripper_logit") > 0, 1.0, -1.0)},
                3);
    double worst = 0;
    for (int64_t steps = 1; steps <= kSteps; ++steps) {
      const at::Tensor last = inputs_.at("frames_left").clamp_max(steps) - 1;
      const at::Tensor actions = model_->Predict(
          ToDevice(Prepare(steps, /*with_actions=*/false), TestDevice()));
      worst = std::max(
          worst, RelativeError(actions, expected.index({at::arange(3), last})));
    }
    EXPECT_LT(worst, kTolerance);
    std::cout << name << ": worst actions " << worst << "\n";
  }

  const TensorMap inputs_ = Stored("inputs");
  std::unique_ptr<Model> model_;
};

TEST_F(Gr1ReferenceTest, GrChunkMatchesUpstream) {
  Load("chunk");
  ExpectLossesMatch("chunk");
  ExpectGradientsMatch("chunk");
  ExpectActionsMatch("chunk");
  Load("chunk", "without_norm_pixel_loss: true");
  ExpectLossesMatch("raw_pixels");
}

TEST_F(Gr1ReferenceTest, ArVrmMatchesUpstream) {
  Load("ar", kTinyDino);
  ExpectLossesMatch("ar");
  ExpectGradientsMatch("ar");
  ExpectActionsMatch("ar");
}

TEST_F(Gr1ReferenceTest, ByteDancesWeightsNeedNoTableOfPositions) {
  Load("bytedance", "chunk_size: 1");
  ExpectActionsMatch("bytedance");
}

TEST_F(Gr1ReferenceTest, ShowsThePicturesThatUpstreamPredicts) {
  Load("chunk", "without_norm_pixel_loss: true");
  const auto columns = model_->Illustrate(
      ToDevice(Prepare(99, /*with_actions=*/true), TestDevice()));
  ASSERT_EQ(columns.size(), 6);
  const at::Tensor given = inputs_.at("rgb_static").permute({0, 1, 3, 4, 2});
  EXPECT_TRUE(columns[0].pictures.equal(given.select(1, 0)));
  EXPECT_TRUE(columns[2].pictures[1].equal(given[1][2]));
  EXPECT_FALSE(columns[2].pictures[2].any().item<bool>());
  // The second patch is at the top right, and its red values are every third.
  const at::Tensor red = Stored("chunk")
                             .at("future_static")[1][0][1]
                             .view({16, 16, 3})
                             .select(2, 0);
  const at::Tensor shown =
      columns[1].pictures[1].slice(0, 0, 16).slice(1, 16).select(2, 0);
  EXPECT_LT((shown - 255 * (red * 0.229 + 0.485).clamp(0, 1))
                .abs()
                .max()
                .item<double>(),
            0.51);
}

TEST_F(Gr1ReferenceTest, ABatchWithNoFrameToPredictHasAFiniteLoss) {
  Load("ar", kTinyDino);
  const at::Tensor terms = Backward(Prepare(2, /*with_actions=*/true));
  EXPECT_TRUE(terms.gt(0).equal(at::tensor({0, 0, 1, 1}).to(at::kBool)));
  for (const nn::Weight& weight : model_->Weights()) {
    const at::Tensor& gradient = weight.tensor.grad();
    EXPECT_TRUE(!gradient.defined() || gradient.isfinite().all().item<bool>());
  }
}

TEST_F(Gr1ReferenceTest, AnAbsentCameraCountsAsOneThatTheModelLacks) {
  Load("ar", kTinyDino);
  const at::Tensor masked = Backward(Prepare(99, /*with_actions=*/true, 1));
  v1::DataProfile one_camera = CalvinRobots();
  one_camera.mutable_features()->DeleteSubrange(1, 1);
  Load("ar", kTinyDino, one_camera);
  EXPECT_EQ(masked[1].item<double>(), 0);
  EXPECT_LT(RelativeError(Backward(Prepare(99, /*with_actions=*/true, 1)),
                          masked.index({at::tensor({0, 2, 3})})),
            1e-5);
}

TEST(Gr1PicturesTest, AreResizedAsUpstreamDoes) {
  const TensorMap stored = Stored("preprocess");
  for (const char* key : {"output", "small_output"}) {
    gr1::Settings settings;
    settings.set_rgb_shape(static_cast<int>(stored.at(key).size(2)));
    const at::Tensor pixels =
        stored.at("picture").permute({1, 2, 0}).unsqueeze(0);
    EXPECT_LT(RelativeError(
                  gr1::PreparePictures(pixels.to(TestDevice()), settings)[0],
                  stored.at(key)),
              1e-5);
  }
}

// So its files load strictly, though none is here.
TEST(Gr1ShapesTest, TheReleasedSizeHasUpstreamsTensors) {
  const auto recorded =
      nlohmann::json::parse(Contents(Reference("released_shapes.json")));
  for (const auto& [part, keys] :
       {std::pair("chunk", ""), std::pair("bytedance", ""),
        std::pair("ar", "dino {}")}) {
    StoredTensors file;
    for (const auto& [name, shape] : recorded[part].items()) {
      const int count =
          recorded["layers"].value(name.substr(0, name.find(".N.")), 1);
      for (int i = 0; i < count; ++i) {
        file.emplace(
            absl::StrReplaceAll(name, {{".N.", absl::StrCat(".", i, ".")}}),
            Must(StoredTensor::Create({.shape = shape}, nullptr, INT64_MAX)));
      }
    }
    const v1::Job job = JobWith("text { vocab_size: 49408 }", keys);
    const v1::Pretrained entry;
    const Matching matching = Must(
        Match(file, entry, Must(FamilyOf(job).RulesFor(job, {entry, file})),
              Build(job)->Tensors()));
    EXPECT_THAT(matching.missing, IsEmpty()) << part;
    EXPECT_THAT(matching.unexpected, IsEmpty()) << part;
    EXPECT_THAT(matching.resized, IsEmpty()) << part;
    EXPECT_EQ(matching.excused.size(),
              part == std::string("bytedance") ? 2 : 0);
  }
}

}  // namespace
}  // namespace vla::test::gr1_reference
