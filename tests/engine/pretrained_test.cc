#include "worker/train/pretrained.h"

#include <fstream>

#include "tests/support/engine.h"
#include "worker/train/export.h"
#include "worker/weights/mismatch.h"
#include "worker/weights/weights_file.h"

namespace vla::test {
namespace {

using Shapes = std::map<std::string, std::vector<int64_t>>;

class Bag final : public nn::Module {
 public:
  explicit Bag(const Shapes& shapes) {
    for (const auto& [name, shape] : shapes)
      tensors[name] = AddParameter(name, shape, nn::Normal(1));
    Allocate(at::kCPU);
  }
  TensorMap tensors;
};

class RulesTest : public ::testing::Test {
 protected:
  // Returns what is wrong, or nothing.
  std::string Load(const Bag& model, const TensorMap& file,
                   const std::string& entry_text, const LoadRules& rules = {}) {
    const auto entry = Parse<v1::Pretrained>(entry_text);
    Must(WriteSafetensors(file, dir_ / "model.safetensors"));
    const auto renamed =
        RenameForEntry(Must(OpenWeights(dir_.path())), entry, idle_);
    if (!renamed.ok()) return ErrorOf(renamed);
    const auto matching = Match(*renamed, entry, rules, model.tensors);
    if (!matching.ok()) return ErrorOf(matching);
    idle_.insert(idle_.end(), matching->idle.begin(), matching->idle.end());
    Filling filling;
    filling.Add(matching->fills, "file");
    report_ = filling.Describe(model);
    return std::string(filling.Apply(model, 7, [] {}).message()) +
           DescribeMismatch(*matching, model.tensors, "");
  }

  static at::Tensor Fresh(const std::string& name, at::IntArrayRef shape) {
    Bag bag({{name, shape.vec()}});
    bag.Initialize(7);
    return bag.tensors.at(name);
  }

  TempDir dir_;
  const at::Tensor a_ = at::arange(6.0).view({3, 2});
  const at::Tensor b_ = -a_;
  std::vector<std::string> idle_;
  std::string report_;
};

TEST_F(RulesTest, StripsWrappersThenRenamesThenPrefixes) {
  const Bag model({{"vlm.layers.0.experts.0.w", {3, 2}},
                   {"vlm.norm", {3, 2}},
                   {"head", {2}}});
  EXPECT_EQ(Load(model,
                 {{"module._orig_mod.net.blocks.0.mlp.w", a_.to(at::kBFloat16)},
                  {"module.net._checkpoint_wrapped_module.norm", b_}},
                 R"(into: "vlm" rename { from: "net." }
                    rename { from: "blocks.*.*" to: "layers.*.*" }
                    rename { from: "typo" } allow_missing: "nothing*")",
                 {.renames = {{"vlm.*.mlp.*", "vlm.*.experts.0.*"}}}),
            "");
  EXPECT_TRUE(model.tensors.at("vlm.layers.0.experts.0.w").equal(a_));
  EXPECT_TRUE(model.tensors.at("vlm.norm").equal(b_));
  EXPECT_TRUE(model.tensors.at("head").equal(Fresh("head", {2})));
  EXPECT_THAT(idle_, ElementsAre("rename.2", "allow_missing.0"));
  EXPECT_EQ(report_, "loaded 12 of 14 parameters; 2 (14.3%) start fresh: head");
}

TEST_F(RulesTest, ListsWhatDoesNotFitWithTheKeyThatAllowsIt) {
  const Bag model({{"absent", {1}}, {"grown", {4, 1}}, {"other", {6}}});
  const TensorMap file = {{"extra", a_}, {"grown", a_}, {"other", a_}};
  EXPECT_THAT(
      Load(model, file, ""),
      AllOf(HasSubstr("allow_missing would start fresh: absent."),
            HasSubstr("allow_unexpected would pass over: extra."),
            HasSubstr("would allow: grown ([3, 2] for [4, 1]), other")));
  EXPECT_EQ(Load(model, file,
                 R"(allow_missing: "abs*" allow_unexpected: "extra"
                    overlap_if_resized: "*" fresh_if_resized: "other")",
                 {.fresh_if_resized = {"grown"}}),
            "");
  const at::Tensor grown = model.tensors.at("grown");
  EXPECT_TRUE(grown.slice(0, 0, 3).equal(a_.slice(1, 0, 1)));
  EXPECT_TRUE(grown[3].equal(Fresh("grown", {4, 1})[3]));
  EXPECT_TRUE(model.tensors.at("other").equal(Fresh("other", {6})));
  EXPECT_THAT(report_, HasSubstr("absent, other; and a part of grown"));
}

TEST_F(RulesTest, ManyNamesBecomePatternsThatMatchNoOthers) {
  std::vector<std::string> names = {"head.bias", "head.weight"};
  for (int i = 0; i < 99; ++i)
    names.push_back(absl::StrCat("layers.", i, ".experts.1.weight"));
  EXPECT_EQ(ListNames(names, {"layers.0.experts.0.weight"}),
            "head.*, layers.*.experts.1.*");
}

TEST_F(RulesTest, EitherTiedNameServesButTheyMustNotDiffer) {
  const LoadRules rules = {.tied = {{"embed", "head"}},
                           .overlap_if_resized = {"embed"}};
  const Bag one({{"embed", {4, 2}}});
  for (const TensorMap& file :
       {TensorMap{{"embed", a_}}, TensorMap{{"head", a_}},
        TensorMap{{"embed", a_}, {"head", a_}}}) {
    EXPECT_EQ(Load(one, file, "", rules), "");
    EXPECT_TRUE(one.tensors.at("embed").slice(0, 0, 3).equal(a_));
  }
  const TensorMap untied = {{"embed", a_}, {"head", b_}};
  EXPECT_THAT(Load(one, untied, "", rules), HasSubstr("the file's two differ"));
  EXPECT_EQ(Load(one, untied, "allow_unexpected: 'head'", rules), "");

  const Bag two({{"embed", {3, 2}}, {"head", {3, 2}}});
  EXPECT_EQ(Load(two, {{"embed", b_}}, "", rules), "");
  EXPECT_TRUE(two.tensors.at("head").equal(b_));
}

TEST_F(RulesTest, ACopyFillsOnlyWhatTheFileLacks) {
  const Bag model(
      {{"0.x", {3, 2}}, {"0.y", {3, 2}}, {"1.x", {3, 2}}, {"1.y", {3, 2}}});
  EXPECT_EQ(Load(model, {{"0.x", a_}, {"0.y", a_}, {"1.y", b_}}, "",
                 {.copies = {{"0.*", "1.*"}}}),
            "");
  EXPECT_TRUE(model.tensors.at("1.x").equal(a_));
  EXPECT_TRUE(model.tensors.at("1.y").equal(b_));
}

TEST_F(RulesTest, RefusesWhatWouldBeMisread) {
  const Bag model({{"w", {3, 2}}});
  EXPECT_THAT(Load(model, {{"w", a_.to(at::kChar)}}, ""),
              HasSubstr("quantised"));
  EXPECT_THAT(Load(model, {{"w", a_ / 0}}, ""), HasSubstr("not finite"));
  EXPECT_THAT(Load(model, {{"w", a_}, {"module.w", b_}}, ""),
              HasSubstr("both become"));
  EXPECT_THAT(Load(model, {{"w", a_}}, "into: 'x'"),
              HasSubstr("no tensor under"));
  const LoadRules padded = {.zero_padded = {"w"}};
  EXPECT_EQ(Load(model, {{"w", at::pad(a_, {0, 1, 0, 1})}}, "", padded), "");
  EXPECT_THAT(Load(model, {{"w", at::cat({a_, b_})}}, "", padded),
              HasSubstr("another shape"));
}

// Of this process, since the last ResetPeak().
int64_t PeakBytes() {
  const std::string status = Contents("/proc/self/status");
  return 1024 * std::stoll(status.substr(status.find("VmHWM:") + 6));
}
void ResetPeak() { std::ofstream("/proc/self/clear_refs") << "5"; }

TEST_F(RulesTest, LoadingPeaksBelowTheModelAndOneTensor) {
  constexpr int64_t kTensorBytes = 64 << 20;
  const std::vector<int64_t> shape = {4096, 4096};
  const at::Tensor stored = at::ones({1, 1}, at::kBFloat16).expand(shape);
  Must(WriteSafetensors({{"a", stored}, {"b", stored}}, dir_ / "file"));
  // So that LibTorch's code is in memory.
  Load(Bag({{"a", {3, 2}}}), {{"a", a_.to(at::kBFloat16)}}, "");
  ResetPeak();
  const int64_t before = PeakBytes();
  const Bag model({{"a", shape}, {"b", shape}});
  Filling filling;
  filling.Add(Must(OpenWeights(dir_ / "file")), "file");
  Must(filling.Apply(model, 0, [] {}));
  const int64_t beyond = PeakBytes() - before - 2 * kTensorBytes;
  RecordProperty("bytes_beyond_the_model", absl::StrCat(beyond));
  EXPECT_LT(beyond, kTensorBytes / 2);
  EXPECT_EQ(model.tensors.at("b").min().item<float>(), 1);
}

class PretrainedTest : public ::testing::Test {
 protected:
  // Its one step changes no weight.
  static v1::Job Job(const std::string& changes = "") {
    return Parse(changes, TinyJob(R"(model { act { backbone_width: 8 } }
        train { steps: 1 seed: 1 optimizer { lr: 0 } })"));
  }
  static std::string From(const fs::path& path, const std::string& more = "") {
    return absl::StrCat("pretrained { path: '", path.string(), "' ", more, "}");
  }
  static TensorMap WeightsOf(const fs::path& checkpoint) {
    return Must(Must(Checkpoint::Open(checkpoint)).LoadModel(at::kCPU))
        ->Tensors();
  }
  Recorder Run(const std::string& changes) {
    return TrainAlone(Job(changes), data_, dir_ / absl::StrCat(++runs_));
  }
  // Those of the source where the name has `prefix`, and else fresh ones.
  void ExpectLoaded(const Recorder& run, const std::string& prefix = "") {
    Must(run.status);
    const TensorMap source = WeightsOf(source_);
    const TensorMap fresh = WeightsOf(Run("").checkpoints.at(0));
    for (const auto& [name, tensor] : WeightsOf(run.checkpoints.at(0))) {
      EXPECT_TRUE(
          tensor.equal((name.starts_with(prefix) ? source : fresh).at(name)))
          << name;
    }
  }

  TempDir dir_;
  int runs_ = 0;
  SyntheticData data_{Job(), /*with_camera=*/true};
  const fs::path source_ =
      Run("train { seed: 2 optimizer { lr: 1e-2 } }").checkpoints.at(0);
};

TEST_F(PretrainedTest, StartsFromACheckpointAndFromItsExport) {
  const Recorder run = Run(From(source_));
  ExpectLoaded(run);
  EXPECT_THAT(run.start.weights(),
              ElementsAre(HasSubstr("tensors from " + source_.string()),
                          HasSubstr("loaded all")));
  Must(Export(source_, {}, dir_ / "export"));
  ExpectLoaded(Run(From(dir_ / "export")));
  FlipByte(source_ / kTrainedFile, 100'000);
  EXPECT_THAT(ErrorOf(Run(From(source_)).status), HasSubstr("is damaged"));
}

TEST_F(PretrainedTest, TakesABackboneUnderTorchvisionsNames) {
  TensorMap file = {{"fc.weight", at::ones({2})},
                    {"bn1.num_batches_tracked", at::ones({}, at::kLong)}};
  const std::string prefix = "model.backbone.";
  for (const auto& [name, tensor] : WeightsOf(source_)) {
    if (name.starts_with(prefix)) file[name.substr(prefix.size())] = tensor;
  }
  Must(WriteSafetensors(file, dir_ / "resnet.safetensors"));
  const std::string key =
      absl::StrCat("model { act { pretrained_backbone_weights: '",
                   (dir_ / "resnet.safetensors").string(), "' ");
  ExpectLoaded(Run(key + "}}"), prefix);
  EXPECT_THAT(ErrorOf(Run(key + "backbone_width: 9 }}").status),
              HasSubstr("backbone_width to be 8"));
  EXPECT_THAT(ErrorOf(Run(key + "vision_backbone: RESNET34 }}").status),
              HasSubstr("It lacks 80 tensors"));
}

TEST_F(PretrainedTest, EntriesCompleteAndOverwriteEachOther) {
  const std::string bias = "model.action_head.bias";
  Must(WriteSafetensors({{bias, at::ones({3})}}, dir_ / "bias"));
  EXPECT_THAT(ErrorOf(Run(From(dir_ / "bias", "allow_missing: 'x'")).status),
              AllOf(HasSubstr("pretrained.0.allow_missing would"),
                    HasSubstr("Nothing matches allow_missing.0")));
  const Recorder run =
      Run(From(source_, "allow_unexpected: 'x'") + From(dir_ / "bias"));
  EXPECT_TRUE(WeightsOf(run.checkpoints.at(0)).at(bias).equal(at::ones({3})));
  EXPECT_THAT(run.warnings,
              ElementsAre(HasSubstr("pretrained.0.allow_unexpected.0")));
  EXPECT_THAT(ErrorOf(Run(From(dir_ / "bias", R"(rename { from: "model" }
                  allow_missing: "*" allow_unexpected: "*")"))
                          .status),
              HasSubstr("None of its tensors"));
}

TEST_F(PretrainedTest, RefusesSettingsThatNoShapeWouldShow) {
  EXPECT_THAT(
      ErrorOf(Run(From(source_) + "model { act { n_heads: 4 } }").status),
      HasSubstr("was trained with model.act.n_heads=2"));
}

TEST_F(PretrainedTest, KeepsTheSourcesStatisticsOnlyOnRequest) {
  v1::Feature::Vector& state = *data_.description.mutable_datasets(0)
                                    ->mutable_features(0)
                                    ->mutable_vector();
  state.mutable_statistics()->set_mean(0, 5);
  const auto mean = [&](const std::string& more) {
    return Must(Checkpoint::Open(Run(From(source_, more)).checkpoints.at(0)))
        .manifest()
        .data()
        .datasets(0)
        .features(0)
        .vector()
        .statistics()
        .mean(0);
  };
  EXPECT_EQ(mean(""), 5);
  EXPECT_EQ(mean("keep_statistics: true"), 0.1);
  state.set_normalization(v1::Normalization::MIN_MAX);
  EXPECT_THAT(ErrorOf(Run(From(source_, "keep_statistics: true")).status),
              HasSubstr("is normalised by mean_std"));
}

TEST_F(PretrainedTest, TwoRanksStartAlikeAndARestartNeedsNoSource) {
  const v1::Job job =
      Job(From(source_) + "train { steps: 4 optimizer { lr: 1e-4 } }");
  const Recorder whole = TrainAlone(job, data_, dir_ / "whole");
  if (HasRoomFor(2)) {
    std::array<Recorder, 2> two;
    OnRanks(2, [&](const Collective& ranks) {
      Must(Train({job, data_, ranks, two.at(ranks.rank()), {dir_ / "two"}}));
    });
    EXPECT_TRUE(Close(two[0].Losses(), whole.Losses(), 1e-4));
  }
  fs::remove_all(source_);
  const Recorder resumed =
      TrainAlone(job, data_, dir_ / "whole", {whole.checkpoints.at(0)});
  EXPECT_TRUE(SameBits(resumed.checkpoints.at(0), whole.checkpoints.at(1)));
  EXPECT_THAT(resumed.start.weights(), IsEmpty());
}

}  // namespace
}  // namespace vla::test
