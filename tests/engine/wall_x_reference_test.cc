// Compares Wall-X with what tests/reference/wall_x.py recorded of transformers'
// Qwen2.5-VL and LeRobot's wall_x, from the checkpoints that those saved.
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/support/engine.h"
#include "worker/models/wall_x/policy.h"
#include "worker/train/pretrained.h"

namespace vla::test {
namespace {

using Role = Turn::Role;

constexpr double kTolerance = 1e-4;
constexpr char kFace[] = "observation.images.face_view";
constexpr char kWrist[] = "observation.images.wrist";

fs::path References() {
  const char* folder = std::getenv("VLA_TEST_REFERENCES");
  return (folder ? folder : SourcePath("tests/reference")) / "wall_x";
}

const at::Tensor& Expected(const std::string& key) {
  static const auto* const tensors = new TensorMap(
      Must(ReadSafetensors(References() / "expected.safetensors")));
  return tensors->at(key);
}

at::Tensor Pixels(uint64_t seed, int64_t height, int64_t width) {
  return (Uniform(seed, {height, width, 3}) * 256).to(at::kByte);
}

at::Tensor Every(int64_t step, const at::Tensor& x) {
  return x.slice(-1, 0, x.size(-1), step);
}

void ExpectMatch(const std::string& key, const at::Tensor& actual) {
  const double error = RelativeError(actual, Expected(key));
  EXPECT_LT(error, kTolerance) << key;
  std::cout << key << ": relative error " << error << "\n";
}

std::vector<Conversation> Conversations() {
  return {{{Role::kUser,
            {Pixels(100, 50, 37), "What is this, ", "and ", Pixels(101, 12, 40),
             "?"}},
           {Role::kAssistant, {"A block and the table."}},
           {Role::kUser, {"Which is red?"}},
           {Role::kAssistant, {"The block."}}},
          {{Role::kSystem, {"Be brief."}},
           {Role::kUser, {"Hello"}},
           {Role::kAssistant, {"Hi!"}}}};
}

v1::DataProfile RobotAndConversations() {
  v1::DataProfile data = OneRobot(2, Parse<v1::DataProfile>(R"(
      features { name: 'observation.images.face_view' camera { height: 30 width: 44 } }
      features { name: 'observation.images.wrist' camera { height: 17 width: 9 } }
      features { name: 'observation.state' vector { width: 2 } }
      features { name: 'action' vector { width: 3 } })"));
  data.add_datasets()->set_conversations(true);
  return data;
}

// The first `talks` conversations, and then the first `robots` of the robot's.
Samples MakeSamples(int64_t talks, int64_t robots) {
  const auto column = [&](const at::Tensor& both) {
    return at::cat(
        {at::zeros_like(both).slice(0, 0, talks), both.slice(0, 0, robots)});
  };
  const auto camera = [&](int number, int64_t height, int64_t width) {
    return column(at::stack({Pixels(10 + number, height, width),
                             Pixels(20 + number, height, width)}))
        .unsqueeze(1);
  };
  Samples samples = {
      {{kFace, camera(0, 30, 44)},
       {kWrist, camera(1, 17, 9)},
       {kState, column(2 * Uniform(1, {2, 1, 2}) - 1).to(at::kFloat)},
       {kAction, column(2 * Uniform(2, {2, 4, 3}) - 1).to(at::kFloat)},
       {PaddingKey(kAction), at::zeros({talks + robots, 4}, at::kBool)}},
      std::vector<int64_t>(talks, 1),
      {"pick up the red block", "Stack 2 cups, then wipe the café's table."},
      Conversations()};
  samples.datasets.resize(talks + robots, 0);
  samples.tasks.insert(samples.tasks.begin(), talks, "");
  return samples;
}

class WallXReferenceTest : public ::testing::Test {
 protected:
  void Load(const std::string& source, const std::string& settings = "") {
    auto job = Parse<v1::Job>(
        "model { wall_x { action_horizon: 4 "
        "resolution: 22 flow_loss_weight: 0.5 " +
        settings + "} }");
    job.add_pretrained()->set_path(References() / source);
    model_ = Must(NewModel(job, Described(RobotAndConversations())));
    model_->Allocate(TestDevice());
    const PretrainedWeights found = Must(FindPretrained(job, job, *model_));
    Must(found.filling.Apply(*model_, 0, [] {}));
    for (const auto& [name, tensor] : model_->Tensors()) {
      if (found.filling.Touches(name)) loaded_[name] = tensor;
    }
  }

  const wall_x::Policy& policy() const {
    return dynamic_cast<const wall_x::Policy&>(*model_);
  }

  // With the reference's noise and times.
  Batch Prepare(const Samples& samples) const {
    Batch batch = model_->Prepare(samples, std::vector<uint64_t>(4));
    if (batch.contains(wall_x::kNoise)) {
      for (const auto& [key, values] :
           {std::pair(wall_x::kNoise,
                      4 * Uniform(3, batch.at(wall_x::kNoise).sizes()) - 2),
            std::pair(wall_x::kTimes,
                      Uniform(4, batch.at(wall_x::kTimes).sizes()))})
        batch.at(key).copy_(values);
    }
    return batch;
  }

  Batch Observations() const {
    Samples samples = MakeSamples(0, 2);
    samples.tensors.erase(kAction);
    return ToDevice(Prepare(samples), TestDevice());
  }

  // The tokens, each loss term, and the gradient of their weighted sum.
  void ExpectTrainingMatches(const std::string& name,
                             const Batch& batch) const {
    const at::Tensor& ids = batch.at(qwen::kIds);
    EXPECT_TRUE(ids.masked_select(at::arange(ids.size(1)) <
                                  batch.at(qwen::kLengths).unsqueeze(1))
                    .equal(Expected(name + "/ids").to(at::kLong)));
    const auto sums = model_->LossSums(ToDevice(batch, TestDevice()));
    const auto counts = model_->LossCounts(batch);
    at::Tensor loss = at::zeros({}, TestDevice());
    for (size_t i = 0; i < sums.size(); ++i) {
      const LossTerm term = model_->LossTerms()[i];
      const auto count = counts[i].sum().item<double>();
      if (term.weight == 0 || count == 0) continue;
      const at::Tensor mean = sums[i].sum() / count;
      ExpectMatch(name + "/" + term.name, mean);
      loss = loss + term.weight * mean;
    }
    loss.backward();
    ExpectGradientsMatch(name + "/gradients");
  }

  // All together, and then each whose share is not noise.
  void ExpectGradientsMatch(const std::string& key) const {
    const auto most = Expected("most").item<int64_t>();
    const at::Tensor& expected = Expected(key);
    std::vector<at::Tensor> parts;
    int64_t offset = 0;
    for (const auto& [name, tensor] : loaded_) {
      const at::Tensor all =
          tensor.grad().defined() ? tensor.grad() : at::zeros_like(tensor);
      const at::Tensor& part =
          parts.emplace_back(Every(all.numel() / most | 1, all.flatten()));
      const at::Tensor wanted = expected.narrow(0, offset, part.numel());
      offset += part.numel();
      if ((wanted.norm() > 1e-5 * expected.norm()).item<bool>()) {
        EXPECT_LT(RelativeError(part, wanted), kTolerance) << name;
      }
    }
    ExpectMatch(key, at::cat(parts));
  }

  std::unique_ptr<Model> model_;
  // Those that the checkpoint has.
  TensorMap loaded_;
};

TEST_F(WallXReferenceTest, ConversationsMatchTransformers) {
  Load("qwen");
  const Batch batch = Prepare(MakeSamples(2, 0));
  ExpectMatch("qwen/logits",
              Every(5, policy().Logits(ToDevice(batch, TestDevice()))));
  ExpectTrainingMatches("qwen", batch);
}

// LeRobot predicts by joint passes, so this checks the cache too.
TEST_F(WallXReferenceTest, FlowWithAConversationMatchesLeRobot) {
  Load("wall_oss");
  EXPECT_EQ(loaded_.size(), model_->Tensors().size());
  ExpectTrainingMatches("flow", Prepare(MakeSamples(1, 2)));
  ExpectMatch("flow/actions", model_->Predict(Observations()));
}

TEST_F(WallXReferenceTest, FastMatchesLeRobot) {
  Load("wall_oss",
       absl::StrCat("mode: FAST max_new_tokens: 8 action_tokenizer_path: '",
                    (References() / "fast").string(), "'"));
  const Batch batch = Prepare(MakeSamples(0, 2));
  ExpectMatch("fast/logits",
              Every(9, policy().Logits(ToDevice(batch, TestDevice()))));
  ExpectTrainingMatches("fast", batch);
  const auto spelt = policy().Spell(Observations());
  for (int i = 0; i < 2; ++i) {
    const at::Tensor tokens = Expected("fast/tokens")[i];
    EXPECT_TRUE(at::tensor(spelt[i]).equal(tokens.masked_select(tokens >= 0)));
  }
}

// Its config.json has the expert's own attention, a narrow expert and head, a
// causal mask, the state as text, and more action elements than the robot.
TEST_F(WallXReferenceTest, EveryOptionMatchesAJointPass) {
  Load("options");
  EXPECT_EQ(loaded_.size(), model_->Tensors().size());
  ExpectTrainingMatches("options", Prepare(MakeSamples(0, 2)));
  ExpectMatch("options/actions", model_->Predict(Observations()));
}

TEST_F(WallXReferenceTest, PicturesMatchTransformersAndPillow) {
  const nn::PictureFitter fitter = {256, 28, 4 * 28 * 28, 16384 * 28 * 28};
  for (const auto& [height, width] :
       {std::pair(480, 640), std::pair(300, 11), std::pair(96, 96)}) {
    const std::string key = absl::StrCat("pictures/", height, "x", width);
    const at::Tensor fitted =
        fitter.Fit(Pixels(height, height, width).unsqueeze(0));
    EXPECT_TRUE(
        at::tensor({int64_t{1}, fitted.size(1) / 14, fitted.size(2) / 14})
            .equal(Expected(key + "/grid")));
    const at::Tensor two_frames = nn::CutIntoPatches(fitted, 14, 2)
                                      .view({-1, 3, 1, 14 * 14})
                                      .repeat({1, 1, 2, 1});
    ExpectMatch(key + "/patches", Every(401, two_frames.flatten()));
    const at::Tensor levels = (Every(101, fitted.flatten()).to(at::kFloat) -
                               Expected(key + "/pillow"))
                                  .abs();
    EXPECT_LE(levels.max().item<float>(), 2) << key;
  }
}

// The tensors are never touched, so they take addresses but no memory.
TEST_F(WallXReferenceTest, TheReleasedSizeHasLeRobotsTensors) {
  constexpr int kQwenTokens = 151665;
  std::vector<std::string> tokens = qwen::SpecialTokens();
  while (256 + tokens.size() < kQwenTokens)
    tokens.push_back(absl::StrCat("<", tokens.size(), ">"));
  const TempDir dir;
  v1::Job job;
  job.mutable_model()->mutable_wall_x()->set_tokenizer_path(
      Write(dir / "tokenizer.json",
            Must(Tokenizer::Bytes().WithSpecialTokens(tokens)).ToJson()));
  const auto model =
      Must(NewModel(job, Described(OneRobot(1, Parse<v1::DataProfile>(R"(
          features { name: 'observation.state' vector { width: 20 } }
          features { name: 'action' vector { width: 20 } })")))));

  std::map<std::string, std::string> expected;
  const std::string lines = Contents(References() / "released_shapes.txt");
  for (const auto line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    for (int i = 0; i < std::stoi(words[2]); ++i)
      expected[absl::StrReplaceAll(words[0], {{"N", absl::StrCat(i)}})] =
          words[1];
  }
  std::map<std::string, std::string> actual;
  for (const auto& [name, tensor] : model->Tensors())
    actual[name] = absl::StrJoin(tensor.sizes(), "x");
  EXPECT_EQ(actual, expected);
}

}  // namespace
}  // namespace vla::test
