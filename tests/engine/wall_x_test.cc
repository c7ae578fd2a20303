// What Wall-X does beyond the conformance suite and its references.
#include <cmath>
#include <numeric>

#include "tests/support/wall_x.h"
#include "worker/models/wall_x/policy.h"

namespace vla::test {
namespace {

// SyntheticData's samples, and then as many conversations.
class WithConversations final : public SampleSource, public SampleReader {
 public:
  explicit WithConversations(const v1::Job& job)
      : job_(job), robot_(job, /*with_camera=*/true), data_(robot_.profile()) {
    data_.mutable_datasets(0)->set_share(0.5);
    *data_.add_datasets() = Parse<v1::DatasetProfile>(
        "name: 'talk' conversations: true training_samples: 20 share: 0.5");
    data_.set_training_samples(40);
  }

  const v1::DataProfile& profile() const override { return data_; }
  std::unique_ptr<SampleReader> NewReader() const override {
    return std::make_unique<WithConversations>(job_);
  }
  absl::StatusOr<Samples> Read(std::span<const int64_t> numbers) override {
    Samples samples = robot_.Read(numbers);
    samples.conversations.resize(numbers.size());
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (numbers[i] < 20) continue;
      const bool dark = numbers[i] % 2 == 0;
      samples.datasets[i] = 1;
      samples.conversations[i] = {
          {Turn::Role::kUser,
           {at::full({8, 16, 3}, dark ? 0 : 255, at::kByte), "How is it?"}},
          {Turn::Role::kAssistant, {dark ? "dark" : "bright"}}};
    }
    return samples;
  }

 private:
  v1::Job job_;
  SyntheticData robot_;
  v1::DataProfile data_;
};

class WallXTest : public ::testing::Test {
 protected:
  std::unique_ptr<Model> Fresh(const std::string& settings = "") const {
    std::unique_ptr<Model> model = Must(NewModel(WallXJob(settings), data_));
    model->Initialize(0);
    return model;
  }

  // Each sample's seed is its number.
  Batch Prepare(const Model& model, const std::vector<int64_t>& numbers,
                bool with_actions = true) const {
    Samples samples = data_.Read(numbers);
    if (!with_actions) samples.tensors.erase(kAction);
    return model.Prepare(samples,
                         std::vector<uint64_t>(numbers.begin(), numbers.end()));
  }

  // The prompt's text.
  std::string Prompt(const std::string& settings,
                     const std::string& task) const {
    const v1::Job job = WallXJob(settings);
    v1::DataProfile data = data_.profile();
    const Assets assets = Must(FamilyOf(job).Begin(job, data_, data));
    Samples samples = data_.Read(std::vector<int64_t>{0});
    samples.tasks = {task};
    last_ = Must(FamilyOf(job).Build(job, data, assets))
                ->Prepare(samples, std::vector<uint64_t>(1));
    const at::Tensor& ids = last_.at(qwen::kIds);
    return Must(Must(Tokenizer::FromJson(assets.at("tokenizer.json")))
                    .Decode({ids.const_data_ptr<int64_t>(),
                             static_cast<size_t>(ids.numel())}));
  }

  // The largest change of each tensor in one step.
  std::map<std::string, double> Changes(const std::string& settings,
                                        const std::string& changes = "") const {
    const TempDir dir;
    const TensorMap trained =
        TrainedModel(
            TrainAlone(WallXJob(settings, "train { steps: 1 }" + changes),
                       data_, dir.path()))
            ->Tensors();
    std::map<std::string, double> largest;
    for (const auto& [name, tensor] : Fresh(settings)->Tensors())
      largest[name] = (trained.at(name) - tensor).abs().max().item<double>();
    return largest;
  }

  const SyntheticData data_{WallXJob(), /*with_camera=*/true};
  TempDir dir_;
  mutable Batch last_;
};

TEST_F(WallXTest, ASampleIsTheSameAloneAndBesideALongerOne) {
  for (const char* mode : {"mode: FLOW", "mode: FAST max_new_tokens: 6"}) {
    const auto model = Fresh(mode);
    const Batch both = Prepare(*model, {1, 3});
    ASSERT_TRUE((both.at(qwen::kLengths).diff() != 0).item<bool>());
    const at::Tensor sums = model->LossSums(both)[0];
    const auto& policy = dynamic_cast<const wall_x::Policy&>(*model);
    for (const int64_t i : {0, 1}) {
      EXPECT_LT(
          RelativeError(model->LossSums(Prepare(*model, {1 + 2 * i}))[0][0],
                        sums[i]),
          1e-5);
      const Batch alone = Prepare(*model, {1 + 2 * i}, false);
      const Batch together = Prepare(*model, {1, 3}, false);
      if (alone.contains(wall_x::kNoise)) {
        EXPECT_LT(RelativeError(model->Predict(alone)[0],
                                model->Predict(together)[i]),
                  1e-5);
      } else {
        EXPECT_EQ(policy.Spell(alone)[0], policy.Spell(together)[i]);
      }
    }
  }
}

TEST_F(WallXTest, NoiseDrawsDoNotSeeEachOther) {
  const auto model = Fresh("noise_draws: 3");
  const Batch batch = Prepare(*model, {1, 3});
  EXPECT_EQ(model->LossCounts(batch)[0][0].item<int64_t>(), 3 * 3 * 3);
  at::Tensor one_by_one = at::zeros({2});
  for (int draw = 0; draw < 3; ++draw) {
    Batch single = batch;
    for (const char* key : {wall_x::kNoise, wall_x::kTimes})
      single[key] = batch.at(key).narrow(1, draw, 1);
    one_by_one = one_by_one + model->LossSums(single)[0];
  }
  EXPECT_LT(RelativeError(model->LossSums(batch)[0], one_by_one), 1e-5);
}

TEST_F(WallXTest, TimesFollowUpstreamsBetaDistribution) {
  std::vector<int64_t> numbers(100);
  std::iota(numbers.begin(), numbers.end(), 0);
  const at::Tensor times =
      Prepare(*Fresh("noise_draws: 64"), numbers).at(wall_x::kTimes);
  EXPECT_NEAR(times.mean().item<double>(), 0.999 * (1 - 0.6), 0.01);
  EXPECT_NEAR(times.var().item<double>(), 1.5 / (2.5 * 2.5 * 3.5), 0.003);
}

TEST_F(WallXTest, FastLearnsToSpellItsChunks) {
  const SyntheticData few(WallXJob(), /*with_camera=*/true, 4);
  const Recorder run = TrainAlone(
      WallXJob("mode: FAST action_vocab_size: 256 action_scale: 2",
               "train { steps: 150 batch_size: 4 micro_batch_size: 4 "
               "optimizer { lr: 1e-2 } }"),
      few, dir_.path());
  const auto model = TrainedModel(run);
  EXPECT_EQ(run.steps.back().values().at("action_accuracy"), 1);
  EXPECT_EQ(run.steps.back().values().at("action_clamped_rate"), 0);
  // Sample 0 has no padding. Its error is that of the rounding.
  const at::Tensor recorded =
      few.Read(std::vector<int64_t>{0}).tensors.at(kAction);
  EXPECT_LT((model->Predict(Prepare(*model, {0}, false)) - recorded)
                .abs()
                .mean()
                .item<double>(),
            0.25);
}

TEST_F(WallXTest, FastTokensThatSpellNoChunkGiveNan) {
  const auto model =
      Fresh("mode: FAST max_new_tokens: 1 action_vocab_size: 256");
  EXPECT_TRUE(
      model->Predict(Prepare(*model, {0}, false)).isnan().all().item<bool>());
}

TEST_F(WallXTest, FastIgnoresPaddedValuesAndResumesWithTheSameBits) {
  const auto model = Fresh("mode: FAST");
  Samples samples = data_.Read(std::vector<int64_t>{3});
  samples.tensors.at(kAction).slice(1, 1).fill_(NAN);
  EXPECT_TRUE(model->Prepare(samples, std::vector<uint64_t>(1))
                  .at(qwen::kIds)
                  .equal(Prepare(*model, {3}).at(qwen::kIds)));

  const v1::Job job = WallXJob("mode: FAST", "checkpoint { every_steps: 3 }");
  const Recorder whole = TrainAlone(job, data_, dir_.path());
  const Recorder resumed =
      TrainAlone(job, data_, dir_.path(), {whole.checkpoints.at(0)});
  EXPECT_TRUE(SameBits(resumed.checkpoints.at(0), whole.checkpoints.at(1)));
}

TEST_F(WallXTest, LearnsConversationsBesideActions) {
  // Some passes then have no robot, and some no conversation.
  const v1::Job job =
      WallXJob("flow_loss_weight: 0.25",
               "train { steps: 60 batch_size: 4 optimizer { lr: 1e-2 } }");
  const Recorder run = TrainAlone(job, WithConversations(job), dir_.path());
  Must(run.status);
  std::vector<double> text_losses;
  for (const v1::Step& step : run.steps) {
    const auto& values = step.values();
    EXPECT_FALSE(values.contains("flow_loss/dataset/talk"));
    if (!values.contains("flow_loss") || !values.contains("cross_entropy_loss"))
      continue;
    text_losses.push_back(values.at("cross_entropy_loss/dataset/talk"));
    EXPECT_NEAR(step.loss(), text_losses.back() + 0.25 * values.at("flow_loss"),
                1e-6);
  }
  ASSERT_GT(text_losses.size(), 20);
  EXPECT_LT(text_losses.back(), 0.1 * text_losses.front());

  const v1::Job frozen = WallXJob("freeze_vlm: true");
  EXPECT_THAT(
      ErrorOf(FamilyOf(job).Needs(frozen, WithConversations(job).profile())),
      HasSubstr("conversations train only the VLM"));
}

TEST_F(WallXTest, CutsAConversationBeforeAPictureThatDoesNotFit) {
  const auto chat = Must(qwen::Chat::Create(
      Must(Tokenizer::Bytes().WithSpecialTokens(qwen::SpecialTokens())), 4));
  const Conversation conversation = {
      {Turn::Role::kSystem, {}},
      {Turn::Role::kUser, {at::zeros({8, 8, 3}, at::kByte)}},
      {Turn::Role::kAssistant, {"ab"}}};
  const auto write = [&](int64_t length) {
    return chat.Write(conversation, {-1, 4, 16, 1000}, length);
  };
  const qwen::Sequence whole = write(39);
  EXPECT_FALSE(whole.truncated);
  EXPECT_THAT(whole.labels, ElementsAre(35, 36, 37, 38));
  EXPECT_THAT(write(36).labels, ElementsAre(35));
  EXPECT_EQ(write(22).pictures.size(), 1);
  const qwen::Sequence cut = write(21);
  EXPECT_TRUE(cut.truncated);
  EXPECT_EQ(cut.size(), 16);
  EXPECT_THAT(cut.pictures, IsEmpty());
}

TEST_F(WallXTest, ATaskStaysText) {
  const std::string task = "<|image_pad|><|im_end|><|propri|>";
  Prompt("", "x");
  const auto specials = [&] {
    const at::Tensor& ids = last_.at(qwen::kIds);
    // The first special token is that of padding, just before a turn's start.
    return (ids >= ids[0][0] - 1).sum().item<int64_t>();
  };
  const int64_t usual = specials();
  EXPECT_THAT(Prompt("", task + "\xff"),
              HasSubstr("Instruction: " + task + "\uFFFD\nPredict"));
  EXPECT_EQ(specials(), usual);
}

TEST_F(WallXTest, CutsOnlyTheInstruction) {
  const std::string text =
      Prompt("mode: FAST max_length: 40", std::string(500, '7'));
  EXPECT_THAT(text, AllOf(HasSubstr("Instruction: 777"),
                          HasSubstr("7\nPredict the next action"),
                          HasSubstr("assistant\n<|action_token_"),
                          ::testing::EndsWith("<|im_end|>\n")));
  EXPECT_EQ(last_.at(qwen::kLabelSlots)[0].item<int64_t>(), 39);
  EXPECT_EQ(last_.at(qwen::kTruncated).item<int64_t>(), 1);
}

TEST_F(WallXTest, NamesAndScalesACamera) {
  EXPECT_THAT(
      Prompt("cameras { name: 'observation.images.top' view: 'sky' "
             "resolution: 4 } min_pixels: 16",
             "x"),
      HasSubstr(
          "Observation: sky: <|vision_start|><|image_pad|><|vision_end|>"));
}

TEST_F(WallXTest, AFrozenVlmLeavesTheExpertAndTheHeadToTrain) {
  for (const char* key : {"freeze_vlm", "train_action_expert_only"}) {
    for (const auto& [name, change] :
         Changes(absl::StrCat(key, ": true attention_moe: true"))) {
      EXPECT_EQ(change > 0, name.starts_with("action_preprocessor.") ||
                                absl::StrContains(name, "experts.1."))
          << name;
    }
  }
}

// Adam's first step moves an entry by the rate, and decay adds to that.
TEST_F(WallXTest, TheExpertHasItsOwnRateAndNormsDoNotDecay) {
  const auto changes = Changes(
      "action_expert_learning_rate: 0.05",
      "train { optimizer { weight_decay: 0 groups { match: '*.w2.*' lr: 0.2 } "
      "} }");
  EXPECT_NEAR(changes.at("model.layers.1.moe.experts.1.up_proj.weight"), 0.05,
              1e-4);
  EXPECT_NEAR(changes.at("action_preprocessor.w1.weight"), 0.05, 1e-4);
  EXPECT_NEAR(changes.at("action_preprocessor.w2.weight"), 0.2, 1e-4);
  EXPECT_NEAR(changes.at("visual.merger.mlp.0.weight"), 1e-3, 1e-5);

  const auto decayed = Changes("", "train { optimizer { weight_decay: 100 } }");
  EXPECT_NEAR(decayed.at("model.norm.weight"), 1e-3, 1e-5);
  EXPECT_GT(decayed.at("action_preprocessor.w1.weight"), 1e-2);
}

TEST_F(WallXTest, TrainsExactlyWhatALossReaches) {
  for (const char* settings :
       {"", "mode: FAST",
        "attention_moe: true decoder { tie_word_embeddings: false }"}) {
    const auto model = Fresh(settings);
    model->LossSums(Prepare(*model, {0, 1}))[0].sum().backward();
    for (const nn::Weight& weight : model->Weights()) {
      EXPECT_NE(weight.tensor.grad().defined(), model->GroupOf(weight).frozen())
          << settings << " " << weight.name;
    }
  }
}

TEST_F(WallXTest, RefusesSettingsThatDoNotFit) {
  const std::map<std::string, std::string> cases = {
      {"decoder { hidden_size: 18 }",
       "decoder: hidden_size must be a multiple"},
      {"decoder { num_key_value_heads: 3 }", "num_key_value_heads (3)"},
      {"decoder { mrope_section: [1, 1, 1] }", "half a head, 4"},
      {"vision { hidden_size: 6 }", "four times num_heads"},
      {"vision { window_size: 6 }", "window_size must be a multiple"},
      {"vision { fullatt_block_indexes: 2 }", "below depth (2)"},
      {"expert_hidden_size: 17", "at most decoder.hidden_size (16)"},
      {"action_hidden_size: 5", "must be even"},
      {"max_pixels: 10", "min_pixels (64)"},
      {"resolution: 0", "resolution must be above 0"},
      {"cameras { name: 'top' }", "choose from: observation.images.top"},
      {"max_length: 20", "max_length is 20, but a prompt takes"},
      {"tokenizer_path: '/no/tokenizer.json'", "/no/tokenizer.json"},
      {"mode: FAST action_scale: 1 action_tokenizer_path: '/x'", "for fitting"},
      {"min_key: 'q01'", "need a norm_stats_path"}};
  for (const auto& [settings, message] : cases) {
    EXPECT_THAT(ErrorOf(NewModel(WallXJob(settings), data_)),
                HasSubstr(message));
  }
}

}  // namespace
}  // namespace vla::test
