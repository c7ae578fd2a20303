// The files that Wall-X starts from, and those that it exports.
#include "common/base/random.h"
#include "tests/support/wall_x.h"
#include "worker/models/wall_x/config.h"
#include "worker/train/export.h"

namespace vla::test {
namespace {

constexpr char kEmbeddings[] = "model.embed_tokens.weight";

class WallXFilesTest : public ::testing::Test {
 protected:
  // A copy of a model that transformers or LeRobot saved.
  fs::path Copy(const std::string& name) const {
    fs::copy(SourcePath("tests/reference/wall_x") / name, dir_ / name);
    return dir_ / name;
  }

  // It has no sizes of its own, and its one step changes no weight.
  static v1::Job JobFrom(const fs::path& source,
                         const std::string& settings = "") {
    v1::Job job = WallXJob("", "train { steps: 1 optimizer { lr: 0 } }");
    *job.mutable_model()->mutable_wall_x() = Parse<v1::WallXSettings>(
        "action_horizon: 4 resolution: 16 " + settings);
    job.add_pretrained()->set_path(source);
    return job;
  }

  // The saved heads are for a state of two elements.
  static v1::Job WithFreshStateToken(v1::Job job) {
    job.mutable_pretrained(0)->add_fresh_if_resized("*.propri_proj.*");
    return job;
  }

  Recorder Start(const v1::Job& job) {
    return TrainAlone(job, data_, dir_ / absl::StrCat("run-", ++runs_));
  }

  static TensorMap Weights(const fs::path& folder) {
    TensorMap tensors = Must(ReadSafetensors(folder / "model.safetensors"));
    for (auto& [name, tensor] : tensors) tensor = tensor.to(at::kFloat);
    return tensors;
  }

  // The statistics that a job takes from `file`.
  absl::StatusOr<v1::DataProfile> WithStatistics(
      const std::string& file, const std::string& settings = "") const {
    v1::DataProfile data = data_.profile();
    v1::DatasetProfile& robot = *data.mutable_datasets(0);
    robot.set_robot("lab/arm");
    for (v1::Feature& feature : *robot.mutable_features()) {
      if (feature.has_vector())
        feature.mutable_vector()->set_normalization(v1::Normalization::MIN_MAX);
      if (feature.name() != kAction) continue;
      feature = Parse(
          "vector { groups { name: 'grip' dimensions: 0 } groups { "
          "name: 'arm' dimensions: [2, 1] } }",
          feature);
    }
    const v1::Job job = WallXJob(
        absl::StrCat("norm_stats_path: '",
                     Write(dir_ / "stats.json", file).string(), "' ", settings),
        "data { state_layout { name: 'arm' width: 2 } state_layout { name: "
        "'grip' width: 1 } }");
    VLA_RETURN_IF_ERROR(FamilyOf(job).Begin(job, data_, data).status());
    return data;
  }

  const SyntheticData data_{WallXJob(), /*with_camera=*/true};
  TempDir dir_;
  int runs_ = 0;
};

TEST_F(WallXFilesTest, StartsFromPlainQwenWithMoreTokensAndAFreshExpert) {
  const fs::path qwen = Copy("qwen");
  const TensorMap saved = Weights(qwen);
  const TensorMap model =
      TrainedModel(Start(JobFrom(qwen, "mode: FAST attention_moe: true")))
          ->Tensors();
  for (const auto& [ours, theirs] : std::map<std::string, std::string>{
           {"moe.experts.0.up_proj.weight", "mlp.up_proj.weight"},
           {"self_attn.k_proj_experts.0.bias", "self_attn.k_proj.bias"}}) {
    EXPECT_TRUE(model.at("model.layers.1." + ours)
                    .equal(saved.at("model.layers.1." + theirs)));
  }
  for (const char* name : {kEmbeddings, "lm_head.weight"}) {
    const int64_t rows = saved.at(name).size(0);
    EXPECT_EQ(model.at(name).size(0), rows + 1024);
    EXPECT_TRUE(model.at(name).slice(0, 0, rows).equal(saved.at(name)));
  }
  EXPECT_NEAR(model.at("action_preprocessor.w2.weight").std().item<double>(),
              0.02, 0.002);
}

TEST_F(WallXFilesTest, StartsFromEarlyWallOssButNotFromPartOfIt) {
  const fs::path source = Copy("wall_oss");
  TensorMap saved = Weights(source);
  saved["lm_head.weight"] = saved.at(kEmbeddings);
  saved["action_preprocessor.normalizer_action.min.x2"] = at::zeros({3});
  Must(WriteSafetensors(saved, source / "model.safetensors"));
  EXPECT_THAT(ErrorOf(Start(JobFrom(source)).status), HasSubstr("propri_proj"));
  const v1::Job job = WithFreshStateToken(JobFrom(source));
  for (const auto& [name, tensor] : TrainedModel(Start(job))->Tensors()) {
    EXPECT_NE(tensor.equal(saved.at(name)), absl::StrContains(name, "propri"))
        << name;
  }

  saved.erase("model.layers.1.moe.experts.1.up_proj.weight");
  Must(WriteSafetensors(saved, source / "model.safetensors"));
  EXPECT_THAT(ErrorOf(Start(job).status), HasSubstr("experts.1.up_proj"));
}

TEST_F(WallXFilesTest, AnExpertThatGainsItsOwnAttentionComputesTheSame) {
  const fs::path source = Copy("wall_oss");
  EXPECT_TRUE(
      Close(Start(WithFreshStateToken(JobFrom(source, "attention_moe: true")))
                .Losses(),
            Start(WithFreshStateToken(JobFrom(source))).Losses(), 1e-6));
}

TEST_F(WallXFilesTest, NeverPairsPretrainedEmbeddingsWithOtherTokens) {
  const fs::path source = Copy("wall_oss");
  EXPECT_THAT(ErrorOf(NewModel(JobFrom(source, "mode: FAST"), data_)),
              HasSubstr("action_tokenizer_path"));
  EXPECT_THAT(
      ErrorOf(NewModel(JobFrom(source, "fitted_vocab_size: 300"), data_)),
      HasSubstr("need their own tokenizer"));
  fs::remove(source / "tokenizer.json");
  EXPECT_THAT(ErrorOf(NewModel(JobFrom(source), data_)),
              HasSubstr("model.wall_x.tokenizer_path"));
}

TEST_F(WallXFilesTest, RefusesAConfigurationByItsKey) {
  const std::map<std::string, std::string> cases = {
      {R"("norm_moe": true)", "norm_moe: \"true\" is not supported"},
      {R"("text_config": {"use_sliding_window": true})", "use_sliding_window"},
      {R"("rope_scaling": {"type": "yarn"})", "yarn"},
      {R"("hidden_size": 1e30)", "hidden_size"},
      {R"("vision_config": {"depth": 1.5})", "vision_config: depth"},
      {R"("mlp_moe": true, "experts": [{}])",
       "experts: expected a list of two"},
      {R"("dof_config": {"arm": 0})", "dof_config: width"},
      {R"("model_type": "qwen3_vl")", "model_type"}};
  for (const auto& [keys, message] : cases) {
    const fs::path path = Write(
        dir_ / "config.json", R"({"model_type": "qwen2_5_vl", )" + keys + "}");
    EXPECT_THAT(ErrorOf(NewModel(
                    WallXJob("config_path: '" + path.string() + "'"), data_)),
                AllOf(HasSubstr(path.string()), HasSubstr(message)));
  }
}

TEST_F(WallXFilesTest, AConfigurationWithAnyValueAnywhereIsReadOrRefused) {
  using Json = hf::Json;
  const Json whole = Json::parse(
      Contents(SourcePath("tests/reference/wall_x/options/config.json")));
  const Json leaves = whole.flatten();
  int refused = 0;
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer key(leaf.key()); !key.empty(); key.pop_back()) {
      for (const Json& value :
           Json::parse(R"([null, 0, -1, 3, 1e99, "x", true, [], [0], {}])")) {
        Json changed = whole;
        changed[key] = value;
        const auto config = wall_x::ReadConfig(changed.dump());
        refused +=
            !config.ok() ||
            !wall_x::Complete(JobFrom(""), data_.profile(), *config).ok();
      }
    }
  }
  EXPECT_GT(refused, 300);
}

TEST_F(WallXFilesTest, TakesRangesFromUpstreamsStatisticsFile) {
  const std::string file = R"({"lab/arm": {
      "arm": {"min": [1, 2], "delta": [10, 20], "q01": [0, 0], "span": [1, 1]},
      "grip": {"min": [3], "delta": [30], "q01": [-1], "span": [2]}}})";
  const auto statistics = [](const v1::DataProfile& data, const char* name) {
    return FindFeature(data.datasets(0), name)->vector().statistics();
  };
  const v1::DataProfile data = Must(WithStatistics(file));
  EXPECT_THAT(statistics(data, kAction).min(), ElementsAre(3, 2, 1));
  EXPECT_THAT(statistics(data, kAction).max(), ElementsAre(33, 22, 11));
  EXPECT_THAT(statistics(data, kState).min(), ElementsAre(1, 2, 3));
  const v1::DataProfile overridden = Must(WithStatistics(
      file, "min_key: 'q01' robots { name: 'lab/arm' delta_key: 'span' }"));
  EXPECT_THAT(statistics(overridden, kState).max(), ElementsAre(1, 1, 1));

  EXPECT_THAT(ErrorOf(WithStatistics(file, "robots { name: 'arm' }")),
              HasSubstr("is no data set's `robot`"));
  const std::map<std::string, std::string> cases = {
      {R"({"other": {}})", R"("lab/arm" is missing, among ["other"])"},
      {R"({"lab/arm": 1})", R"("arm" is missing)"},
      {R"({"lab/arm": {"arm": {"min": [1, 2]}}})", R"("delta" is missing)"},
      {R"({"lab/arm": {"arm": {"min": [1, NaN]}}})", "2 finite numbers"},
      {R"({"lab/arm": {"arm": {"min": [1, 2, 3]}}})", "2 finite numbers"},
      {R"({"lab/arm": {"arm": {"min": [1, 2], "delta": [1, -1]}}})",
       "negative"}};
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ErrorOf(WithStatistics(text)),
                AllOf(HasSubstr("stats.json"), HasSubstr(message)));
  }
}

TEST_F(WallXFilesTest, AnExportImportsAgainWithoutItsManifest) {
  for (const std::string mode : {"FLOW", "FAST"}) {
    const Recorder trained = Start(WallXJob(
        "attention_moe: true expert_hidden_size: 8 action_hidden_size: 8 "
        "use_state_string_representation: true state_bins: 9 mode: " +
        mode));
    const fs::path folder = dir_ / mode;
    Must(Export(trained.checkpoints.at(0), {}, folder));
    const Recorder from_checkpoint =
        Start(JobFrom(trained.checkpoints.at(0), "mode: " + mode));
    fs::remove(folder / kManifestFile);
    fs::remove(folder / kManifestSumFile);
    const Recorder from_export = Start(JobFrom(folder, "mode: " + mode));
    const TensorMap imported = TrainedModel(from_export)->Tensors();
    for (const auto& [name, tensor] : TrainedModel(trained)->Tensors())
      EXPECT_TRUE(tensor.equal(imported.at(name))) << name;
    EXPECT_EQ(from_export.Losses(), from_checkpoint.Losses());
    for (const char* file : {"config.json", "tokenizer.json"}) {
      EXPECT_EQ(Contents(from_export.checkpoints.at(0) / file),
                Contents(trained.checkpoints.at(0) / file));
    }
  }
}

}  // namespace
}  // namespace vla::test
