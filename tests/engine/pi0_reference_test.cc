// Compares pi0 and pi0.5 with what LeRobot computed at a tiny size, in
// tests/reference/pi0.py.
#include "absl/strings/str_replace.h"
#include "tests/support/engine.h"
#include "worker/models/pi0/config.h"
#include "worker/models/pi0/inputs.h"
#include "worker/models/two_towers/batch.h"
#include "worker/train/export.h"
#include "worker/train/kept_statistics.h"
#include "worker/train/pretrained.h"

namespace vla::test::pi0_reference {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kTolerance = 1e-4;
constexpr char kTop[] = "observation.images.top";
constexpr char kWrist[] = "observation.images.wrist";
// LeRobot's config.json only names a variant.
constexpr char kExpertSizes[] =
    "chunk_size: 5 expert { hidden_size: 12 intermediate_size: 14 } ";
constexpr char kBackboneSizes[] =
    "patch_size: 4 decoder { hidden_size: 20 intermediate_size: 24 "
    "num_hidden_layers: 2 head_dim: 4 } vision { hidden_size: 16 "
    "intermediate_size: 18 num_hidden_layers: 2 num_attention_heads: 2 } ";

fs::path Reference(const std::string& name) {
  return SourcePath("tests/reference/pi0") / name;
}

at::Tensor Stored(const std::string& key) {
  static const auto* const tensors =
      new TensorMap(Must(ReadSafetensors(Reference("expected.safetensors"))));
  return tensors->at(key);
}

at::Tensor Input(const std::string& key) { return Stored("inputs/" + key); }

void ExpectMatch(const std::string& key, const at::Tensor& actual) {
  const double error = RelativeError(actual, Stored(key));
  EXPECT_LT(error, kTolerance) << key;
  std::cout << key << ": relative error " << error << "\n";
}

// Data set 1 lacks the top camera. The wrist comes first, unlike in the source.
v1::DataProfile Robots(const std::string& type) {
  auto data = Parse<v1::DataProfile>(R"(
      features { name: 'observation.images.wrist' camera {} }
      features { name: 'observation.images.top' camera {} }
      features { name: 'observation.state' vector { width: 4 } }
      features { name: 'action' vector { width: 3 } }
      features { name: 'task' text {} })");
  for (const int vector : {2, 3}) {
    data.mutable_features(vector)->mutable_vector()->set_normalization(
        type == "pi0" ? v1::Normalization::MEAN_STD
                      : v1::Normalization::QUANTILES);
  }
  data = OneRobot(3, OneRobot(3, data));
  data.mutable_datasets(1)->mutable_features()->DeleteSubrange(1, 1);
  return data;
}

Samples SamplesOf(int64_t dataset) {
  Samples samples = {
      {{kAction, Input(kAction)},
       {PaddingKey(kAction), Input(PaddingKey(kAction))}},
      std::vector<int64_t>(3, dataset),
      Json::parse(Contents(Reference("expected.json")))["tasks"]};
  for (const char* name : {kState, kTop, kWrist})
    samples.tensors[name] = Input(name).unsqueeze(1);
  return samples;
}

class Pi0ReferenceTest : public ::testing::TestWithParam<std::string> {
 protected:
  static v1::Job JobFrom(const fs::path& source, const std::string& settings) {
    v1::Job job = TinyJob("train { steps: 1 optimizer { lr: 0 } }");
    *job.mutable_model() =
        Parse<v1::ModelSettings>(absl::StrCat(GetParam(), "{", settings, "}"));
    job.add_pretrained()->set_path(source);
    return job;
  }

  static std::string WithTokenizer(const std::string& settings) {
    return absl::StrCat(settings, "tokenizer_path: '",
                        Reference("paligemma").string(), "'");
  }

  static v1::Job FromLeRobot(const std::string& more = "") {
    return JobFrom(
        Reference(GetParam()),
        WithTokenizer(absl::StrCat(kExpertSizes, kBackboneSizes, more)));
  }

  // With the statistics that LeRobot saved.
  static v1::DataProfile Data() {
    v1::Job job = FromLeRobot();
    job.mutable_pretrained(0)->set_keep_statistics(true);
    v1::DataProfile data = Robots(GetParam());
    Must(KeepStatistics(job, data));
    return data;
  }

  static absl::StatusOr<std::unique_ptr<Model>> Start(const v1::Job& job) {
    VLA_ASSIGN_OR_RETURN(auto model, NewModel(job, Described(Data())));
    VLA_ASSIGN_OR_RETURN(const PretrainedWeights found,
                         FindPretrained(job, job, *model));
    model->Allocate(TestDevice());
    VLA_RETURN_IF_ERROR(found.filling.Apply(*model, 0, [] {}));
    return model;
  }

  static Batch Prepare(const Model& model, const Samples& samples) {
    Batch batch = model.Prepare(samples, std::vector<uint64_t>(3));
    const bool trains = samples.tensors.contains(kAction);
    batch[two_towers::kNoise] =
        Input(trains ? "noise" : "sampling_noise").unsqueeze(1);
    batch[two_towers::kTimes] = Input("times").unsqueeze(1);
    return batch;
  }

  static at::Tensor Loss(const Model& model, int64_t dataset) {
    const Batch batch = Prepare(model, SamplesOf(dataset));
    return model.LossSums(ToDevice(batch, TestDevice()))[0].sum() /
           model.LossCounts(batch)[0].sum().item<double>();
  }

  static std::string Key(const std::string& name) {
    return absl::StrCat(GetParam(), "/", name);
  }

  TempDir dir_;
};

TEST_P(Pi0ReferenceTest, TokensAndPicturesAreLeRobots) {
  const Batch batch = Prepare(*Must(Start(FromLeRobot())), SamplesOf(0));
  const at::Tensor mask = Stored(Key("token_mask")).to(at::kBool);
  EXPECT_TRUE(batch.at(two_towers::kWords).equal(mask));
  EXPECT_TRUE(batch.at(two_towers::kIds)
                  .masked_select(mask)
                  .equal(Stored(Key("tokens")).masked_select(mask)));
  EXPECT_TRUE(batch.at(two_towers::kTruncated)
                  .equal(at::tensor(std::vector<int64_t>{0, 0, 1})));
  EXPECT_LT(
      RelativeError(pi0::FitPictures(batch, Stored(Key("pictures")).size(-1)),
                    Stored(Key("pictures")).narrow(1, 0, 2).flatten(0, 1)),
      1e-6);
}

TEST_P(Pi0ReferenceTest, LossGradientsAndActionsAreLeRobots) {
  const auto model = Must(Start(FromLeRobot()));
  const at::Tensor loss = Loss(*model, 0);
  ExpectMatch(Key("loss"), loss);
  loss.backward();
  const Json lists =
      Json::parse(Contents(Reference("expected.json")))[GetParam()];
  double worst = 0;
  for (const nn::Weight& weight : model->Weights()) {
    const bool unreached =
        std::ranges::count(lists["no_gradient"], Json(weight.name)) +
            std::ranges::count(lists["zero_gradient"], Json(weight.name)) >
        0;
    EXPECT_EQ(model->GroupOf(weight).frozen(), unreached) << weight.name;
    // A bias of the keys shifts all scores alike, so its gradient is rounding.
    if (unreached || weight.name.ends_with("k_proj.bias")) continue;
    const double error = RelativeError(weight.tensor.grad(),
                                       Stored(Key("gradient/" + weight.name)));
    EXPECT_LT(error, kTolerance) << weight.name;
    worst = std::max(worst, error);
  }
  std::cout << "worst gradient's relative error " << worst << "\n";

  Samples present = SamplesOf(0);
  present.tensors.erase(kAction);
  ExpectMatch(Key("sampled_raw"),
              model->Predict(ToDevice(Prepare(*model, present), TestDevice())));
}

TEST_P(Pi0ReferenceTest, AMissingCameraIsMaskedAsInLeRobot) {
  ExpectMatch(Key("no_top/loss"), Loss(*Must(Start(FromLeRobot())), 1));
}

TEST_P(Pi0ReferenceTest, MaskedPaddingDoesNotCount) {
  const auto model = Must(Start(FromLeRobot("mask_padded_actions: true ")));
  EXPECT_TRUE(model->LossCounts(Prepare(*model, SamplesOf(0)))[0].equal(
      3 * (~Input(PaddingKey(kAction))).sum(1)));
}

TEST_P(Pi0ReferenceTest, PaliGemmaGivesTheBackboneAndItsSizes) {
  const TensorMap expected =
      Must(ReadSafetensors(Reference("pi0/model.safetensors")));
  const TensorMap saved =
      Must(ReadSafetensors(Reference("paligemma/model.safetensors")));
  // As transformers saves them, as it has them in memory, and as the released
  // files do.
  const std::vector<std::vector<std::pair<std::string, std::string>>> namings =
      {{},
       {{"language_model.model.", "language_model."}},
       {{"model.language", "language"},
        {"model.vision", "vision"},
        {"model.multi", "multi"}}};
  fs::copy(Reference("paligemma"), dir_ / "source");
  for (const auto& naming : namings) {
    TensorMap renamed;
    for (const auto& [name, tensor] : saved)
      renamed[absl::StrReplaceAll(name, naming)] = tensor;
    fs::remove(dir_ / "source/model.safetensors");
    Must(WriteSafetensors(renamed, dir_ / "source/model.safetensors"));
    const auto model = Must(Start(JobFrom(dir_ / "source", kExpertSizes)));
    for (const auto& [name, tensor] : model->Tensors()) {
      if (!name.starts_with(pi0::kPaliGemma)) continue;
      EXPECT_TRUE(tensor.cpu().equal(expected.at(name))) << name;
    }
  }
}

TEST_P(Pi0ReferenceTest, TheOtherModelsWeightsAreRefused) {
  v1::Job job = FromLeRobot();
  const std::string other = GetParam() == "pi0" ? "pi05" : "pi0";
  job.mutable_pretrained(0)->set_path(Reference(other));
  EXPECT_THAT(ErrorOf(Start(job)),
              HasSubstr("these are weights for model." + other));
}

TEST_P(Pi0ReferenceTest, SaysWhereTheReleasedTokenizerIs) {
  EXPECT_THAT(ErrorOf(Start(JobFrom(Reference(GetParam()), kBackboneSizes))),
              HasSubstr("hf://google/paligemma-3b-pt-224"));
}

TEST_P(Pi0ReferenceTest, AnExportHasLeRobotsTensors) {
  const v1::Job job = FromLeRobot();
  const Recorder run =
      TrainAlone(job, SyntheticData(job, /*with_camera=*/true), dir_ / "run");
  Must(run.status);
  Must(Export(run.checkpoints.at(0), {}, dir_ / "export"));
  const TensorMap ours =
      Must(ReadSafetensors(dir_ / "export/model.safetensors"));
  const TensorMap theirs =
      Must(ReadSafetensors(Reference(Key("model.safetensors"))));
  EXPECT_EQ(ours.size(), theirs.size());
  for (const auto& [name, tensor] : theirs) {
    ASSERT_EQ(ours.at(name).sizes(), tensor.sizes()) << name;
    EXPECT_TRUE(name.ends_with("lm_head.weight") || ours.at(name).equal(tensor))
        << name;
  }
}

// A model has no memory until it is given some.
TEST_P(Pi0ReferenceTest, TheReleasedSizeHasLeRobotsTensors) {
  const Json recorded =
      Json::parse(Contents(Reference("released_shapes.json")))[GetParam()];
  std::map<std::string, std::vector<int64_t>> expected;
  for (const auto& [name, shape] : recorded["shapes"].items()) {
    // Only an export has them.
    if (name.ends_with("lm_head.weight")) continue;
    const int count =
        recorded["counts"].value(name.substr(0, name.find(".N.")), 1);
    for (int i = 0; i < count; ++i) {
      shape.get_to(expected[absl::StrReplaceAll(
          name, {{".N.", absl::StrCat(".", i, ".")}})]);
    }
  }
  const v1::Job job = JobFrom("/nowhere/model.safetensors",
                              WithTokenizer("decoder { vocab_size: 257152 } "));
  std::map<std::string, std::vector<int64_t>> actual;
  for (const auto& [name, tensor] :
       Must(NewModel(job, Described(Data())))->Tensors())
    actual[name] = tensor.sizes().vec();
  EXPECT_EQ(actual, expected);
}

INSTANTIATE_TEST_SUITE_P(Both, Pi0ReferenceTest,
                         ::testing::Values("pi0", "pi05"),
                         [](const auto& tested) { return tested.param; });

}  // namespace
}  // namespace vla::test::pi0_reference
