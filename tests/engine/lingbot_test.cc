// What LingBot-VLA starts from, what it trains, and what it refuses.
#include <cmath>
#include <numeric>
#include <set>

#include "tests/support/engine.h"
#include "worker/models/lingbot/batcher.h"
#include "worker/train/pretrained.h"

namespace vla::test::lingbot_settings {
namespace {

using lingbot::kVlm;
using ::testing::Each;
using ::testing::StartsWith;

constexpr char kEncoder[] =
    "enable_expert_vision: true expert_vision { depth: 1 hidden_size: 8 "
    "intermediate_size: 8 num_heads: 1 patch_size: 4 } ";
constexpr char kDepth[] =
    "align_params { num_task_tokens: 2 num_backbone_tokens: 4 dim_out: 3 } ";

// `settings` go under model.lingbot.
v1::Job Job(const std::string& settings = "") {
  v1::Job job = TinyJob("train { steps: 1 }");
  *job.mutable_model() = Parse<v1::ModelSettings>(TinyModels().at("lingbot"));
  return Parse(absl::StrCat("model { lingbot {", settings, "} }"), job);
}

v1::Job From(const fs::path& source, v1::Job job) {
  job.add_pretrained()->set_path(source);
  return job;
}

absl::StatusOr<std::unique_ptr<Model>> Build(const v1::Job& job) {
  return NewModel(job, SyntheticData(job, /*with_camera=*/true));
}

struct Started {
  TensorMap tensors;
  // Those that no file filled.
  std::set<std::string> fresh;
};

// As a new run starts, in memory that held something else.
absl::StatusOr<Started> Start(const v1::Job& job) {
  VLA_ASSIGN_OR_RETURN(const auto model, Build(job));
  VLA_ASSIGN_OR_RETURN(const PretrainedWeights found,
                       FindPretrained(job, job, *model));
  model->Allocate(at::kCPU);
  Started started = {model->Tensors(), {}};
  for (const auto& [name, tensor] : started.tensors) {
    tensor.detach().fill_(NAN);
    if (!found.filling.Touches(name)) started.fresh.insert(name);
  }
  VLA_RETURN_IF_ERROR(found.filling.Apply(*model, 0, [] {}));
  return started;
}

class LingBotTest : public ::testing::Test {
 protected:
  // A folder with all of such a model, in which every value is 0.5.
  fs::path Save(const std::string& settings,
                const std::function<void(TensorMap&)>& edit = {}) {
    const fs::path folder = dir_ / absl::StrCat("source-", ++sources_);
    const v1::Job job = Job(settings);
    const SyntheticData data(job, /*with_camera=*/true);
    v1::DataProfile profile = data.profile();
    for (const auto& [name, text] :
         Must(FamilyOf(job).Begin(job, data, profile)))
      Write(folder / name, text);
    TensorMap tensors = Must(Build(job))->Tensors();
    for (auto& [name, tensor] : tensors) tensor = at::full(tensor.sizes(), 0.5);
    if (edit) edit(tensors);
    Must(WriteSafetensors(tensors, folder / "model.safetensors"));
    return folder;
  }

  // Its sizes come from the source.
  static v1::Job FromQwen(const std::string& settings = "") {
    v1::Job job = Job(settings);
    job.mutable_model()->mutable_lingbot()->clear_decoder();
    job.mutable_model()->mutable_lingbot()->clear_vision();
    return From(SourcePath("tests/reference/wall_x/qwen"), job);
  }

  std::string StatisticsError(const std::string& file) const {
    return ErrorOf(Build(
        Job(absl::StrCat("norm_stats_file: '",
                         Write(dir_ / "stats.json", file).string(), "'"))));
  }

  TempDir dir_;
  int sources_ = 0;
};

TEST_F(LingBotTest, StartsFromPlainQwenWithConditionedNormsAtZero) {
  for (const char* variant :
       {"", "split_gate_liner: true final_norm_adanorm: true",
        "nosplit_gate_liner: true norm_qkv: true separate_time_proj: true"}) {
    const Started started =
        Must(Start(FromQwen(absl::StrCat(kDepth, variant))));
    int modulators = 0;
    for (const auto& [name, tensor] : started.tensors) {
      EXPECT_EQ(
          started.fresh.contains(name),
          !name.starts_with(kVlm) || MatchesAny({"*.[qk]_layernorm.*"}, name))
          << name;
      EXPECT_TRUE(tensor.isfinite().all().item<bool>()) << name;
      if (!MatchesAny({"*norm.gamma*", "*norm.beta.*", "*norm.gate.*"}, name))
        continue;
      EXPECT_FALSE(tensor.any().item<bool>()) << name;
      ++modulators;
    }
    EXPECT_GE(modulators, 8);
  }
}

TEST_F(LingBotTest, AVlmMustLoadWhole) {
  fs::copy(SourcePath("tests/reference/wall_x/qwen"), dir_ / "qwen");
  TensorMap tensors = Must(ReadSafetensors(dir_ / "qwen/model.safetensors"));
  std::erase_if(tensors, [](const auto& entry) {
    return entry.first.ends_with("layers.1.self_attn.k_proj.bias");
  });
  Must(WriteSafetensors(tensors, dir_ / "qwen/model.safetensors"));
  v1::Job job = FromQwen();
  job.mutable_pretrained(0)->set_path(dir_ / "qwen");
  EXPECT_THAT(ErrorOf(Start(job)), HasSubstr("k_proj.bias"));
  EXPECT_THAT(ErrorOf(Start(FromQwen(kEncoder))), HasSubstr("expert_visual"));
  EXPECT_THAT(ErrorOf(Start(FromQwen("load_mode: POST_TRAINING"))),
              HasSubstr("qwen_expert"));
}

TEST_F(LingBotTest, PostTrainingInheritsTheModelAndAllowsNoDifference) {
  const fs::path source =
      Save(absl::StrCat(kEncoder, "split_gate_liner: true max_action_dim: 7"));
  v1::Job job = From(source, Job());
  *job.mutable_model()->mutable_lingbot() = {};
  EXPECT_THAT(Must(Start(job)).fresh, IsEmpty());

  EXPECT_THAT(ErrorOf(Start(From(source, Job("norm_qkv: true")))),
              HasSubstr("_layernorm"));
  EXPECT_THAT(ErrorOf(Start(From(source, Job("enable_expert_vision: false")))),
              HasSubstr("expert_visual"));
  // It could be broadcast.
  const fs::path narrow = Save("", [](TensorMap& tensors) {
    tensors.at("model.state_proj.bias") = at::ones({1});
  });
  EXPECT_THAT(ErrorOf(Start(From(narrow, Job()))),
              HasSubstr("model.state_proj.bias"));
}

TEST_F(LingBotTest, EachLoadModeLeavesFreshWhatItShould) {
  const fs::path source = Save("");
  const auto start = [&](const std::string& settings) {
    return Start(From(source, Job(settings)));
  };
  const Started vlm = Must(start("load_mode: VLM_ONLY"));
  for (const auto& [name, tensor] : vlm.tensors)
    EXPECT_NE(vlm.fresh.contains(name), name.starts_with(kVlm)) << name;

  EXPECT_THAT(
      Must(start("load_mode: INCREMENTAL max_action_dim: 9")).fresh,
      ElementsAre("model.action_in_proj.weight", "model.action_out_proj.bias",
                  "model.action_out_proj.weight"));
  EXPECT_THAT(
      Must(start("load_mode: INCREMENTAL split_gate_liner: true")).fresh,
      AllOf(Not(IsEmpty()), Each(HasSubstr("layernorm.gate."))));
  EXPECT_THAT(Must(start("load_mode: INCREMENTAL norm_qkv: true")).fresh,
              AllOf(Not(IsEmpty()), Each(HasSubstr("_layernorm.weight"))));
  EXPECT_THAT(ErrorOf(start(absl::StrCat(kDepth, "load_mode: INCREMENTAL"))),
              HasSubstr("depth_align_head"));

  EXPECT_THAT(
      Must(start(absl::StrCat(kDepth, "load_mode: DEPTH_INCREMENTAL"))).fresh,
      AllOf(Not(IsEmpty()), Each(StartsWith("model.depth_align_"))));
  EXPECT_THAT(ErrorOf(start("load_mode: DEPTH_INCREMENTAL norm_qkv: true")),
              HasSubstr("_layernorm"));
}

TEST_F(LingBotTest, AMissingBiasLeavesItsWeightLoaded) {
  const fs::path source = Save("", [](TensorMap& tensors) {
    tensors.erase("model.state_proj.bias");
    tensors["model.unknown"] = at::ones({1});
  });
  const Started started = Must(Start(From(source, Job("load_mode: PARTIAL"))));
  EXPECT_THAT(started.fresh, ElementsAre("model.state_proj.bias"));
  EXPECT_TRUE((started.tensors.at("model.state_proj.weight") == 0.5)
                  .all()
                  .item<bool>());
}

TEST_F(LingBotTest, TakesTheExpertsEncoderUnderAnyOfItsNames) {
  const std::string whole = absl::StrCat(lingbot::kExpertVision, ".");
  for (const std::string& prefix :
       {std::string(), std::string("expert_visual."), whole}) {
    const fs::path file = Save(kEncoder, [&](TensorMap& tensors) {
      for (const auto& [name, tensor] : std::exchange(tensors, {})) {
        if (name.starts_with(whole))
          tensors[prefix + name.substr(whole.size())] = tensor;
      }
    });
    const Started started = Must(Start(FromQwen(
        absl::StrCat(kEncoder, "expert_vision_path: '", file.string(), "'"))));
    EXPECT_THAT(started.fresh, Each(Not(StartsWith(whole)))) << prefix;
  }
}

TEST_F(LingBotTest, OnlyAFreshDepthHeadLearnsFaster) {
  const auto rate = [](const v1::Job& job) {
    const auto model = Must(Build(job));
    return model->GroupOf(model->Weights().back()).lr() /
           job.train().optimizer().lr();
  };
  const fs::path source = Save(kDepth);
  EXPECT_DOUBLE_EQ(rate(FromQwen(kDepth)), 10);
  EXPECT_DOUBLE_EQ(rate(From(source, Job(kDepth))), 1);
  EXPECT_DOUBLE_EQ(
      rate(From(source,
                Job(absl::StrCat(kDepth, "load_mode: DEPTH_INCREMENTAL")))),
      10);
  EXPECT_DOUBLE_EQ(rate(Job("align_params { lr_factor: 3 }")), 3);
}

TEST_F(LingBotTest, FreezesWhatNoLossReaches) {
  const std::string untaught = "align_params { depth_loss_weight: 0 } ";
  for (const std::string& settings :
       {absl::StrCat(kDepth, "use_ki: true norm_qkv: true"), untaught,
        untaught + "use_ki: true"}) {
    const v1::Job job = Job(settings);
    const SyntheticData data(job, /*with_camera=*/true);
    const auto model = Must(Build(job));
    model->Initialize(0);
    const Batch batch = model->Prepare(data.Read(std::vector<int64_t>{0, 1}),
                                       std::vector<uint64_t>{1, 2});
    at::stack(model->LossSums(batch)).sum().backward();
    for (const nn::Weight& weight : model->Weights()) {
      const at::Tensor& gradient = weight.tensor.grad();
      EXPECT_NE(model->GroupOf(weight).frozen(),
                gradient.defined() && gradient.any().item<bool>())
          << settings << ": " << weight.name;
    }
  }
}

TEST_F(LingBotTest, FreezesWhatTheJobAsks) {
  const auto plain = Must(Build(Job()));
  for (const auto& [key, prefix] :
       {std::pair("freeze_vision_encoder", absl::StrCat(kVlm, "visual.")),
        std::pair("train_expert_only", std::string(kVlm))}) {
    const auto model = Must(Build(Job(absl::StrCat(key, ": true"))));
    for (const nn::Weight& weight : model->Weights()) {
      EXPECT_EQ(
          model->GroupOf(weight).frozen(),
          plain->GroupOf(weight).frozen() || weight.name.starts_with(prefix))
          << key << ": " << weight.name;
    }
  }
}

TEST_F(LingBotTest, DrawsUpstreamsTimes) {
  const v1::Job job = Job("noise_draws: 64");
  const SyntheticData data(job, /*with_camera=*/false);
  std::vector<uint64_t> seeds(300);
  std::iota(seeds.begin(), seeds.end(), 0);
  const at::Tensor times =
      Must(NewModel(job, data))
          ->Prepare(data.Read(std::vector<int64_t>(seeds.size())), seeds)
          .at(two_towers::kTimes);
  EXPECT_GE(times.min().item<float>(), 0.001F);
  // p / (p + u) < s when p < r u, with r = s / (1 - s), and P(p < x) = x^1.5.
  // A true Beta(1.5, 1) would give 0.09, 0.35 and 0.72.
  for (const auto& [bound, share] :
       {std::pair(0.2, 0.05), std::pair(0.5, 0.4), std::pair(0.8, 0.85)}) {
    EXPECT_NEAR(
        (times < 0.001 + 0.999 * bound).to(at::kFloat).mean().item<double>(),
        share, 0.012);
  }
}

TEST_F(LingBotTest, PutsListedCamerasFirstAndThenRoboTwins) {
  v1::DataProfile data;
  for (const char* name : {"side", "cam_right_wrist", "cam_high", "top"}) {
    v1::Feature& camera = *data.add_features();
    camera.set_name(absl::StrCat("observation.images.", name));
    camera.mutable_camera();
  }
  EXPECT_THAT(Must(lingbot::Complete(Job("cameras: 'observation.images.top'"),
                                     data, {}))
                  .cameras(),
              ElementsAre(HasSubstr("top"), HasSubstr("high"),
                          HasSubstr("wrist"), HasSubstr("side")));
}

TEST_F(LingBotTest, RefusesSettingsThatDoNotFit) {
  for (const auto& [settings, complaint] : std::map<std::string, std::string>{
           {"split_gate_liner: true nosplit_gate_liner: true", "exclude"},
           {"adanorm_time: false separate_time_proj: true",
            "need adanorm_time"},
           {"expert_vision { depth: 2 }", "need enable_expert_vision"},
           {"enable_expert_vision: true", "expert_vision.patch_size (16)"},
           {"img_size: 10", "img_size must be a multiple"},
           {"expert { hidden_size: 9 }", "must be even"},
           {"max_action_dim: 2", "max_action_dim is 2, but action has 3"},
           {"vocab_size: 100", "vocab_size is 100"},
           {"cameras: 'side'", "choose from: observation.images.top"},
           {"decoder { tie_word_embeddings: true }", "remove mrope_section"},
           {"load_mode: PARTIAL", "needs an entry"}}) {
    EXPECT_THAT(ErrorOf(Build(Job(settings))),
                AllOf(HasSubstr("model.lingbot"), HasSubstr(complaint)));
  }
  EXPECT_THAT(ErrorOf(Build(FromQwen("fitted_vocab_size: 300"))),
              HasSubstr("model.lingbot.fitted_vocab_size"));
}

TEST_F(LingBotTest, RefusesBadFilesOfItsSource) {
  const fs::path source = Save("");
  Replace(source / "lingbot.json", "\"img_size\": 8", "\"img_size\": -8");
  EXPECT_THAT(ErrorOf(Build(From(source, Job()))),
              HasSubstr("lingbot.json: img_size"));
  fs::remove(source / "lingbot.json");
  Write(source / "config.json", R"({"model_type": "llama"})");
  EXPECT_THAT(ErrorOf(Build(From(source, Job()))),
              AllOf(HasSubstr("config.json"), HasSubstr("config_path")));
  Write(source / "config.json", "\xEF\xBB\xBF{\"type\": \"pi0\"}\r\n");
  EXPECT_EQ(ErrorOf(Build(From(source, Job()))), "ok");
  fs::remove(source / "tokenizer.json");
  EXPECT_THAT(ErrorOf(Build(From(source, Job()))),
              HasSubstr("model.lingbot.tokenizer_path"));
}

TEST_F(LingBotTest, RefusesBadStatistics) {
  const auto with = [](const std::string& action) {
    return R"({"norm_stats": {"state": {"mean": [0, 0, 0, 0], "std": [1, 1, 0, 0]}, )" +
           action + "}}";
  };
  EXPECT_EQ(StatisticsError(
                with(R"("action": {"mean": [0, 0, 0], "std": [1, 1, 1]})")),
            "ok");
  for (const auto& [action, complaint] : std::map<std::string, std::string>{
           {R"("other": 1)", "norm_stats.action.mean: expected a list of 3"},
           {R"("action": {"mean": [0, 0, 0, 0]})", "action.mean: expected"},
           {R"("action": {"mean": [0, 0, 0], "std": [1, NaN, 1]})",
            "action.std"},
           {R"("action": {"mean": [0, 0, 0], "std": [1, -1, 1]})", "element 1"},
           {R"("action.arm.position": {})", "RoboTwin's 14"},
           {"", "stats.json"}}) {
    EXPECT_THAT(StatisticsError(with(action)),
                AllOf(HasSubstr("model.lingbot.norm_stats_file"),
                      HasSubstr("stats.json"), HasSubstr(complaint)));
  }
}

}  // namespace
}  // namespace vla::test::lingbot_settings
