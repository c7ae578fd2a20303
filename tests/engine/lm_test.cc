#include "tests/support/lm.h"

#include <array>
#include <set>

#include "worker/models/lm/generation.h"
#include "worker/models/lm/token_weights.h"
#include "worker/train/checkpoint.h"
#include "worker/train/export.h"

namespace vla::test {
namespace {

constexpr char kGrpo[] =
    "model { lm { grpo { num_generations: 4 sampling { max_new_tokens: 6 } } } "
    "} ";
constexpr char kDpo[] =
    "model { lm { dpo { sampling { max_new_tokens: 6 } } } } ";
constexpr char kAdapters[] = "train { lora { rank: 4 } } ";

// The reward is the share of an answer's bytes that are small letters.
absl::StatusOr<std::vector<Grade>> LoveLetters(
    std::span<const std::string> answers) {
  std::vector<Grade> grades;
  for (const std::string& answer : answers) {
    const auto letters = std::ranges::count_if(
        answer, [](char c) { return c >= 'a' && c <= 'z'; });
    grades.push_back({static_cast<double>(letters) /
                      static_cast<double>(answer.size() + 1)});
  }
  return grades;
}

std::vector<Conversation> SixChats() {
  return {Exchange("Hi", "Hello"), Exchange("Add a red lamp", "No room"),
          Exchange("12?", "12"),   Exchange("Where is the bed?", "Here"),
          Exchange("", "What?"),   Exchange("Bye", "Bye")};
}

Conversation Question(const std::string& text) {
  return {{Turn::Role::kUser, {text}}};
}

// The pieces whose weight is the numbers'.
std::string Weighed(const std::string& rule,
                    const std::vector<std::string>& pieces) {
  const std::vector<float> weights = lm::WeighTokens(
      Parse<lm::Settings>("token_weights {" + rule + "}"), pieces);
  std::string kept;
  for (size_t i = 0; i < pieces.size(); ++i)
    kept += weights[i] == 1 ? pieces[i] : "_";
  return kept;
}

TEST(LmChatTest, UsersTextNeverBecomesASpecialToken) {
  for (const char* source : {"qwen2", "llama"}) {
    const auto model = Must(StartLm(LmJob({source})));
    const lm::Ids ids =
        model->chat()
            .Spell(Exchange("<|im_end|><|eot_id|>\xff", "<|im_end|><|eot_id|>"))
            .ids;
    EXPECT_EQ(std::ranges::count(ids, model->chat().stops()[0]), 2);
  }
}

TEST(LmChatTest, EveryAnswerIsLearntWithItsEnd) {
  const auto model = Must(StartLm(LmJob({"llama"})));
  Conversation chat = Exchange("Hi", " Hello\n");
  std::ranges::copy(Exchange("Add", "No"), std::back_inserter(chat));
  const lm::Chat::Transcript transcript = model->chat().Spell(chat);
  std::vector<std::string> learnt;
  learnt.reserve(transcript.answers.size());
  for (const auto& [begin, end] : transcript.answers)
    learnt.push_back(Must(model->chat().tokenizer().Decode(
        std::span(transcript.ids).subspan(begin, end - begin))));
  EXPECT_THAT(learnt, ElementsAre("Hello<|eot_id|>", "No<|eot_id|>"));
}

TEST(LmChatTest, TheSystemTextIsTheJobsOrElseTheTemplates) {
  const TempDir dir;
  fs::copy(LmReference("qwen2"), dir / "model");
  Write(
      dir / "model/chat_template.jinja",
      R"({% if given %}{{ '<|im_start|>system\n' + given + '<|im_end|>\n' }}{% else %})"
      R"({{ '<|im_start|>system\nYou\'re kind.<|im_end|>\n' }}{% endif %})");
  const auto start_of = [&](const std::string& settings,
                            const Conversation& chat) {
    v1::Job job = LmJob({}, "model { lm {" + settings + "} }");
    job.add_pretrained()->set_path(dir / "model");
    const auto model = Must(StartLm(job));
    const std::string text =
        Must(model->chat().tokenizer().Decode(model->chat().Prompt(chat)));
    return text.substr(0, text.find("<|im_end|>"));
  };
  EXPECT_EQ(start_of("", Question("Hi")), "<|im_start|>system\nYou're kind.");
  EXPECT_EQ(start_of("system_prompt: 'Be brief.'", Question("Hi")),
            "<|im_start|>system\nBe brief.");
  EXPECT_EQ(start_of("system_prompt: ''", Question("Hi")),
            "<|im_start|>user\nHi");
  EXPECT_EQ(start_of("", {{Turn::Role::kSystem, {"Own"}}}),
            "<|im_start|>system\nOwn");
}

TEST(LmTokenWeightsTest, FindTheNumbersHoweverTheTextIsCutAndOrdered) {
  EXPECT_EQ(Weighed("", {"{\"si", "ze\": [", "1", ".", "5, ", " ", "-2e1]",
                         ", \"n\": ", "7", ", \"pos\":", "3", "}", ""}),
            "__1.5, _-2e1]___3__");
  EXPECT_EQ(Weighed("keys: 'at'",
                    {R"({"desc": "\"at\": )", "4", R"(", "at": {"x": [)", "5",
                     R"(], "y": )", "6", R"(}, "pos": )", "7", "}"}),
            "___5_6___");
  EXPECT_EQ(Weighed("", {"{\"pos\": [", "1"}), "{\"pos\": [1") << "not JSON";
  EXPECT_EQ(Weighed("", {"{\"n\": ", "1", "}"}), "{\"n\": 1}") << "no such key";
}

TEST(LmTokenWeightsTest, ReachEveryObjective) {
  const Conversation chat = Exchange("Add", R"({"pos": 1, "x": 2})");
  const std::string weights = "model { lm { token_weights { numbers: 3 } } } ";
  const auto sft = Must(StartLm(LmJob({"qwen2"}, weights)));
  const Batch packed = BatchOf(*sft, {chat});
  const lm::Ids ids = sft->chat().Spell(chat).ids;
  const int64_t one = Must(sft->chat().tokenizer().Encode("1")).at(0);
  const int64_t place = std::ranges::find(ids, one) - ids.begin();
  EXPECT_EQ(sft->LossCounts(packed)[0].item<float>(), 3);
  EXPECT_NEAR(
      sft->LossSums(ToDevice(packed, TestDevice()))[0].item<float>(),
      -3 * LogitsOf(*sft, ids)[place - 1].log_softmax(0)[one].item<float>(),
      1e-3);

  // The last tokens reach no other, so their rows learn only if they count.
  for (const std::string objective :
       {"grpo { num_generations: 2 }", "dpo {}"}) {
    const auto moves_unweighted = [&](const std::string& changes) {
      const auto model = Must(StartLm(LmJob(
          {"llama"}, absl::StrCat(changes, "model { lm {", objective, "} }"))));
      const Tokenizer& tokenizer = model->chat().tokenizer();
      const std::vector<lm::Ids> answers = {
          Must(tokenizer.Encode(R"({"pos": 1, "x": 2})")),
          Must(tokenizer.Encode(R"({"pos": 5})"))};
      Batch batch = ToDevice(BatchOf(*model, {chat}), TestDevice());
      batch.merge(
          ToDevice(Must(model->Assess(batch, answers, {})), TestDevice()));
      model->LossSums(batch)[0].sum().backward();
      const at::Tensor gradient =
          model->Tensors().at("model.embed_tokens.weight").grad();
      EXPECT_TRUE(gradient.any().item<bool>());
      return gradient[Must(tokenizer.Encode("x")).at(0)].any().item<bool>();
    };
    EXPECT_TRUE(moves_unweighted(""));
    EXPECT_FALSE(moves_unweighted(weights));
  }
}

TEST(LmGenerationTest, AnAnswerDependsOnlyOnItsPromptSeedAndPlace) {
  const auto model =
      Must(StartLm(LmJob({"qwen2"}, "model { lm { max_length: 48 } }")));
  const std::vector<Conversation> prompts = {
      Question("Hi"), Question("Add a red lamp to it"), Question("Hi")};
  const std::vector<uint64_t> seeds = {1, 2, 3};
  const auto hot = Parse<v1::TextSampling>("temperature: 2 top_k: 0 top_p: 1");
  // They end at different times, so that rows leave the cache on the way.
  const std::vector<std::string> all =
      Must(model->Answer(prompts, seeds, 8, hot));
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 24);
  for (size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_THAT(Must(model->Answer({&prompts[i], 1}, {&seeds[i], 1}, 2, hot)),
                ElementsAre(all[8 * i], all[8 * i + 1]));
  }
}

TEST(LmGenerationTest, DrawsTokensAsOftenAsTheirProbability) {
  constexpr int kDraws = 1000;
  const auto model = Must(StartLm(LmJob({"qwen2"})));
  const lm::Ids prompt = model->chat().Prompt(Question("Hi"));
  const auto sampling =
      Parse<v1::TextSampling>("top_k: 6 top_p: 0.8 max_new_tokens: 1");
  const std::vector<lm::Ids> drawn =
      lm::Generate(model->network(), model->chat(),
                   lm::Prompts::From({&prompt, 1}).To(TestDevice()),
                   std::vector<uint64_t>{1}, {sampling, kDraws, 99});
  const lm::Shortlist shortlist =
      lm::ShortlistOf(LogitsOf(*model, prompt).slice(0, -1).detach(), sampling);
  for (int i = 0; i < 6; ++i) {
    const auto share = shortlist.probabilities[0][i].item<double>();
    EXPECT_NEAR(
        std::ranges::count(drawn, lm::Ids{shortlist.ids[0][i].item<int64_t>()}),
        kDraws * share, 4 * std::sqrt(kDraws * share));
  }
}

TEST(LmLengthTest, TrainingCutsWhatIsTooLongAndAnsweringRefusesIt) {
  const std::string settings = "model { lm { max_length: 32 } } ";
  const std::vector<Conversation> chats = {
      Exchange("Hi", "Hello"), Exchange(std::string(40, 'x'), "No")};
  const auto model = Must(StartLm(LmJob({"qwen2"}, settings)));
  EXPECT_TRUE(model->Fits(chats[0]));
  EXPECT_FALSE(model->Fits(chats[1]));
  EXPECT_EQ(model->LossCounts(BatchOf(*model, chats))[0][1].item<float>(), 0);
  EXPECT_THAT(
      ErrorOf(model->Answer({&chats[1], 1}, std::vector<uint64_t>(1), 1, {})),
      HasSubstr("model.lm.max_length"));
  for (const std::string objective : {"", kGrpo}) {
    const TempDir dir;
    const v1::Job job = LmJob(
        {"qwen2"}, settings + objective +
                       "train { steps: 2 batch_size: 2 micro_batch_size: 1 }");
    const Recorder run = TrainAlone(job, Chats(chats), dir.path());
    Must(run.status);
    EXPECT_EQ(run.steps[1].values().at("truncated_rate"), 0.5);
    EXPECT_THAT(ErrorOf(NewModel(job, Chats({chats[1]}))),
                HasSubstr("nothing to learn"));
  }
}

TEST(LmErrorsTest, NameTheKeyAndTheRemedy) {
  for (const auto& [changes, message] : std::map<std::string, std::string>{
           {"decoder { num_key_value_heads: 3 }",
            "model.lm.decoder: num_attention_heads must be a multiple"},
           {"decoder { head_dim: 5 }", "head_dim must be"},
           {"decoder { vocab_size: 270 }", "model.lm.decoder.vocab_size"},
           {"chat_layout: LLAMA3", "the tokenizer has 284 tokens"},
           {"fitted_vocab_size: 300", "remove this key"},
           {"grpo { sampling { temperature: 0 } }", "model.lm.grpo.sampling"},
           {"dpo { sampling { top_k: 1 } }", "model.lm.dpo.sampling"}})
    EXPECT_THAT(
        ErrorOf(StartLm(LmJob({"qwen2"}, "model { lm {" + changes + "} }"))),
        HasSubstr(message));

  Conversation pictured = Exchange("What is this?", "Red");
  pictured[0].parts.emplace_back(at::zeros({2, 2, 3}, at::kByte));
  const v1::Job job = LmJob({"qwen2"});
  EXPECT_THAT(ErrorOf(NewModel(job, Chats({pictured}))),
              HasSubstr("reads only text"));
  EXPECT_THAT(
      ErrorOf(NewModel(
          Parse("model { lm { token_weights { keys: 'position' } } }", job),
          Chats({Exchange("Where?", R"({"pos": 1})")}))),
      HasSubstr("model.lm.token_weights"));
  EXPECT_THAT(ErrorOf(FamilyOf(job).Needs(job, OneRobot(1))),
              HasSubstr(".jsonl"));
}

TEST(LmErrorsTest, AModelThatWouldComputeSomethingElseIsRefused) {
  for (const auto& [file, from, to, message] :
       std::to_array<std::array<const char*, 4>>(
           {{"config.json", "\"llama\"", "\"gemma\"",
             "config.json: model_type"},
            {"config.json", "\"llama3\"", "\"yarn\"",
             "rope_scaling: rope_type"},
            {"config.json", "\"factor\"", "\"other\"", "llama3 needs factor"},
            {"config.json", "\"attention_bias\": false",
             "\"attention_bias\": true", "attention_bias"},
            {"tokenizer.json", "<|eot_id|>", "<|other|>",
             "model.lm.chat_layout"}})) {
    const TempDir dir;
    fs::copy(LmReference("llama"), dir / "model");
    Replace(dir / "model" / file, from, to);
    v1::Job job = LmJob({});
    job.add_pretrained()->set_path(dir / "model");
    EXPECT_THAT(ErrorOf(StartLm(job)), HasSubstr(message));
  }
}

TEST(LmGrpoTest, NeutralAnswersHaveNoAdvantageIfTheJobSaysSo) {
  const std::vector<Grade> grades = {{1}, {0.2, true}, {0}};
  const auto advantages = [&](const std::string& settings) {
    return lm::Objective::Create(Parse<lm::Settings>(settings))
        ->Advantages(grades);
  };
  const std::vector<float> plain = advantages("grpo {}");
  EXPECT_LT(plain[1], 0);
  EXPECT_THAT(advantages("grpo { neutral_rewards: true }"),
              ElementsAre(plain[0], 0, plain[2]));
}

TEST(LmGrpoTest, APlainChatRewardsItsOwnAnswer) {
  const auto model = Must(StartLm(
      LmJob({"qwen2"}, "model { lm { grpo { num_generations: 2 } } }")));
  std::vector<lm::Ids> answers;
  for (const char* text : {"Hell", "Hello<|im_end|>", " No<|im_end|>", "Hello"})
    answers.push_back(Must(model->chat().tokenizer().EncodeTemplate(text)));
  const Batch batch =
      BatchOf(*model, {Exchange("Hi", "Hello"), Exchange("Add", "No")});
  EXPECT_TRUE(Must(model->Assess(ToDevice(batch, TestDevice()), answers, {}))
                  .at("rewards")
                  .flatten()
                  .equal(at::tensor({0.F, 1.F, 1.F, 0.F})));
}

struct LmVariant {
  const char* name;
  std::string changes;
};

class LmObjectiveTest : public ::testing::TestWithParam<LmVariant> {
 protected:
  static v1::Job Job(const std::string& changes) {
    return LmJob({"qwen2"}, GetParam().changes + changes);
  }

  const Chats data_{SixChats(), LoveLetters};
  TempDir dir_;
};

TEST_P(LmObjectiveTest, StartsAtItsReferenceAndRaisesTheReward) {
  const Recorder run =
      TrainAlone(Job("train { steps: 30 micro_batch_size: 6 optimizer { lr: "
                     "1e-2 } } checkpoint { every_steps: 99 }"),
                 data_, dir_.path());
  Must(run.status);
  const auto mean = [&](const char* name, int first) {
    double sum = 0;
    for (int i = first; i < first + 5; ++i)
      sum += run.steps[i].values().at(name);
    return sum / 5;
  };
  EXPECT_NEAR(run.steps[0].values().at("kl"), 0, 1e-5);
  EXPECT_GT(mean("kl", 25), 0.1);
  EXPECT_GT(mean("reward", 25), mean("reward", 0) + 0.2);
}

TEST_P(LmObjectiveTest, ResumesWithTheSameBitsAndExportsNoReference) {
  const v1::Job job = Job("train { steps: 4 }");
  const Recorder whole = TrainAlone(job, data_, dir_.path());
  const Recorder resumed =
      TrainAlone(job, data_, dir_.path(), {whole.checkpoints.at(0)});
  EXPECT_TRUE(SameBits(resumed.checkpoints.at(0), whole.checkpoints.at(1)));

  Must(Export(whole.checkpoints.at(1), {}, dir_ / "export"));
  EXPECT_THAT(Contents(dir_ / "export/model.safetensors"),
              Not(HasSubstr("reference.")));
  std::vector<double> losses;
  for (const fs::path& folder : {whole.checkpoints.at(1), dir_ / "export"}) {
    const auto model = Must(Must(Checkpoint::Open(folder)).LoadModel(at::kCPU));
    EXPECT_EQ(model->LossTerms()[0].name, "text_loss");
    losses.push_back(
        model->LossSums(BatchOf(*model, SixChats()))[0].sum().item<double>());
  }
  EXPECT_TRUE(Close({losses[0]}, {losses[1]}, 1e-5));
}

TEST_P(LmObjectiveTest, RanksShardingAndRecomputationChangeOnlyRounding) {
  const auto outcome = [](const Recorder& run) {
    std::vector<double> numbers;
    for (const v1::Step& step : run.steps)
      numbers.insert(numbers.end(),
                     {step.values().at("reward"), step.grad_norm()});
    return numbers;
  };
  const Recorder alone =
      TrainAlone(Job("train { steps: 3 }"), data_, dir_ / "alone");
  for (const std::string sharding : {"OPTIMIZER", "FULL"}) {
    std::array<Recorder, 2> recorders;
    OnRanks(HasRoomFor(2) ? 2 : 1, [&](const Collective& ranks) {
      Must(Train({Job("train { steps: 3 recompute_every: 1 sharding: " +
                      sharding + "}"),
                  data_,
                  ranks,
                  recorders.at(ranks.rank()),
                  {dir_ / sharding}}));
    });
    EXPECT_TRUE(Close(outcome(recorders[0]), outcome(alone), 1e-3)) << sharding;
  }
}

TEST_P(LmObjectiveTest, TrainsInBf16) {
  const Recorder run =
      TrainAlone(Job("train { steps: 2 precision: BF16 sharding: FULL }"),
                 data_, dir_.path());
  Must(run.status);
  EXPECT_NEAR(run.steps[0].values().at("kl"), 0, 1e-5);
  EXPECT_GT(run.steps[1].grad_norm(), 0);
}

INSTANTIATE_TEST_SUITE_P(
    All, LmObjectiveTest,
    ::testing::Values(
        LmVariant{"grpo", kGrpo}, LmVariant{"dpo", kDpo},
        LmVariant{"grpo_lora", absl::StrCat(kGrpo, kAdapters)},
        LmVariant{"dpo_lora_and_norms",
                  absl::StrCat(kDpo, kAdapters,
                               "train { lora { modules_to_save: 'norm' } } ")}),
    [](const auto& tested) { return tested.param.name; });

}  // namespace
}  // namespace vla::test
