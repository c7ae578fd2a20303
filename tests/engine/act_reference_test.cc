// Compares ACT with what tests/reference/act.py recorded of LeRobot's.
#include <cstdlib>

#include "absl/strings/strip.h"
#include "tests/support/engine.h"
#include "worker/models/act/policy.h"
#include "worker/train/learner.h"

namespace vla::test {
namespace {

struct Case {
  std::string name;
  std::string settings;
  std::string features;
};

void PrintTo(const Case& tested, std::ostream* out) { *out << tested.name; }

std::string Vector(std::string_view name, int width) {
  return absl::StrCat("features { name: '", name, "' vector { width: ", width,
                      "} }");
}

std::string Camera(std::string_view name, int height, int width) {
  return absl::StrCat("features { name: 'observation.images.", name,
                      "' camera { height: ", height, " width: ", width, "} }");
}

class ActReferenceTest : public ::testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("VLA_TEST_REFERENCES");
    reference_ =
        Must(ReadSafetensors((folder ? folder : SourcePath("tests/reference")) /
                             ("act_" + GetParam().name + ".safetensors")));
    job_ = Parse<v1::Job>(
        absl::StrCat(R"(
        train { optimizer {
          lr: 1e-3 betas: [0.8, 0.95] eps: 1e-6 weight_decay: 0.1 max_grad_norm: 5 )",
                     absl::StrContains(GetParam().features, "camera")
                         ? "groups { match: 'model.backbone.*' lr: 2e-5 }"
                         : "",
                     R"(} }
        model { act {
          chunk_size: 5 dim_model: 16 n_heads: 2 dim_feedforward: 24 n_encoder_layers: 2
          n_vae_encoder_layers: 2 latent_dim: 4 dropout: 0 )",
                     GetParam().settings, "} }"));
    data_ = Parse<v1::DataProfile>(Vector(kState, 6) + GetParam().features +
                                   Vector(kAction, 7));
    model_ = Must(FamilyOf(job_).Build(job_, OneRobot(3, data_), {}));
    job_.mutable_train()->set_micro_batch_size(job_.train().batch_size());
    learner_ = Must(Learner::Create(job_.train(), *model_, alone_));
    model_->Initialize(0);
    uint64_t seed = 0;
    for (const auto& [name, tensor] : model_->Tensors()) {
      if (const auto recipe = reference_.find("fill/" + name);
          recipe != reference_.end()) {
        tensor.detach().copy_(recipe->second[0] +
                              recipe->second[1] *
                                  (2 * Uniform(seed, tensor.sizes()) - 1));
      }
      ++seed;
    }
  }

  // Samples [begin, end) of an update's three.
  MicroBatch Samples(int update, int begin, int end) const {
    const std::string prefix = absl::StrCat("batch", update, "/");
    Batch samples = {
        {PaddingKey(kAction), reference_.at(prefix + PaddingKey(kAction))}};
    uint64_t seed = reference_.at("picture_seeds")[update].item<int64_t>();
    for (const v1::Feature& feature : data_.features()) {
      const v1::Feature::Camera& size = feature.camera();
      samples[feature.name()] =
          feature.has_camera()
              ? (Uniform(seed++, {3, 1, size.height(), size.width(), 3}) * 256)
                    .to(at::kByte)
              : reference_.at(prefix + feature.name())
                    .view({3, -1, feature.vector().width()});
    }
    Batch batch =
        model_->Prepare({samples, {0, 0, 0}}, std::vector<uint64_t>(3));
    batch[act::kStyleNoise] = reference_.at(prefix + act::kStyleNoise);
    for (auto& [key, tensor] : batch) tensor = tensor.slice(0, begin, end);
    return {batch};
  }

  // The entries that the reference kept of each, less those of `before`.
  TensorMap Thin(const TensorSlices& slices,
                 const TensorMap& before = {}) const {
    const auto most = reference_.at("most").item<int64_t>();
    TensorMap parts;
    for (const auto& [name, slice] : slices) {
      const at::Tensor all = slice.values.flatten().cpu();
      parts[name] =
          all.slice(0, 0, all.numel(), all.numel() / most | 1).clone();
      if (!before.empty()) parts[name] -= before.at(name);
    }
    return parts;
  }

  // Over all parameters together, and then for each whose share is not noise.
  static void ExpectMatch(const TensorMap& parts, const at::Tensor& expected,
                          double tolerance, double tolerance_of_each) {
    std::vector<at::Tensor> all;
    int64_t offset = 0;
    for (const auto& [name, part] : parts) {
      const at::Tensor wanted = expected.narrow(0, offset, part.numel());
      offset += part.numel();
      all.push_back(part);
      if ((wanted.norm() > 1e-5 * expected.norm()).item<bool>()) {
        EXPECT_LT(RelativeError(part, wanted), tolerance_of_each) << name;
      }
    }
    const double error = RelativeError(at::cat(all), expected);
    EXPECT_LT(error, tolerance);
    std::cout << "relative error " << error << " of " << tolerance
              << " allowed\n";
  }

  const Collective alone_{TestDevice()};
  TensorMap reference_;
  v1::Job job_;
  v1::DataProfile data_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Learner> learner_;
};

TEST_P(ActReferenceTest, HasLeRobotsTensors) {
  std::map<std::string, std::vector<int64_t>> expected;
  for (const auto& [key, tensor] : reference_) {
    std::string_view name = key;
    if (absl::ConsumePrefix(&name, "fill/")) {
      const at::Tensor shape = tensor.slice(0, 2).to(at::kLong);
      expected[std::string(name)].assign(
          shape.data_ptr<int64_t>(), shape.data_ptr<int64_t>() + shape.numel());
    } else if (absl::ConsumePrefix(&name, "fixed/")) {
      expected[std::string(name)] = tensor.sizes().vec();
      EXPECT_LT(RelativeError(model_->Tensors().at(std::string(name)), tensor),
                1e-7);
    }
  }
  std::map<std::string, std::vector<int64_t>> actual;
  for (const auto& [name, tensor] : model_->Tensors())
    actual[name] = tensor.sizes().vec();
  EXPECT_EQ(actual, expected);
}

TEST_P(ActReferenceTest, PredictsTheSameActions) {
  model_->SetTraining(false);
  const at::Tensor actions =
      model_->Predict(ToDevice(Samples(0, 0, 3).batch, TestDevice()));
  EXPECT_LT(RelativeError(actions, reference_.at("prediction")), 1e-4);
}

TEST_P(ActReferenceTest, LossGradientsAndThreeUpdatesMatch) {
  const TensorMap before = Thin(learner_->State().trained);
  for (int update = 0; update < 3; ++update) {
    // LeRobot took the batch whole, so this checks accumulation too.
    UpdateResult result = learner_->Await(learner_->Update(
        {Samples(update, 0, 2), Samples(update, 2, 3)}, 1, {}));
    if (update > 0) continue;
    result.values["loss"] = result.loss;
    result.values["grad_norm"] = result.grad_norm;
    for (const auto& [name, value] : result.values) {
      if (name.ends_with("_seconds")) continue;
      EXPECT_TRUE(Close({value},
                        {reference_.at("value0/" + name).item<double>()}, 1e-4))
          << name;
    }
    EXPECT_GT(result.grad_norm, 5) << "clipping is not exercised";
    ExpectMatch(Thin(learner_->Gradients()), reference_.at("gradients"), 1e-4,
                1e-4);
  }
  ExpectMatch(Thin(learner_->State().trained, before), reference_.at("changes"),
              1e-3, 2e-2);
}

INSTANTIATE_TEST_SUITE_P(
    Cases, ActReferenceTest,
    ::testing::Values(
        Case{"two_cameras", "", Camera("top", 64, 96) + Camera("side", 40, 40)},
        Case{"pre_norm",
             "pre_norm: true feedforward_activation: GELU n_decoder_layers: 2",
             Vector(kEnvironmentState, 3)},
        Case{"dilated_no_vae",
             "use_vae: false vision_backbone: RESNET50 "
             "replace_final_stride_with_dilation: true",
             Camera("top", 48, 48)}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace vla::test
