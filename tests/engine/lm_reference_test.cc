// Compares the language model with what tests/reference/lm.py recorded of
// transformers, peft and TRL.
#include <iostream>

#include "tests/support/lm.h"
#include "worker/models/lm/generation.h"
#include "worker/models/sentence_encoder.h"
#include "worker/models/sources.h"
#include "worker/train/losses.h"

namespace vla::test {
namespace {

using IdRows = std::vector<lm::Ids>;

constexpr double kLmTolerance = 1e-4;

const hf::Json& LmRecord(std::string_view key) {
  static const auto* const record =
      new hf::Json(Must(hf::ReadConfigFile(LmReference("expected.json"))));
  return record->at(key);
}

const TensorMap& LmTensors() {
  static const auto* const tensors =
      new TensorMap(Must(ReadSafetensors(LmReference("expected.safetensors"))));
  return *tensors;
}

std::vector<Conversation> RecordedChats(const std::vector<int>& numbers = {0, 1,
                                                                           2}) {
  const std::map<std::string, Turn::Role> roles = {
      {"system", Turn::Role::kSystem},
      {"user", Turn::Role::kUser},
      {"assistant", Turn::Role::kAssistant}};
  std::vector<Conversation> chats;
  for (const int number : numbers) {
    Conversation& chat = chats.emplace_back();
    for (const hf::Json& turn : LmRecord("conversations")[number])
      chat.push_back(
          {roles.at(turn["role"]), {turn["content"].get<std::string>()}});
  }
  return chats;
}

// Those whose last answers follow the prompts of GRPO and DPO.
std::vector<Conversation> RecordedExercises(size_t count) {
  std::vector<Conversation> chats = RecordedChats({0, 2, 1});
  chats[1].resize(2);
  chats.resize(count);
  return chats;
}

void ExpectRecordedTensor(const std::string& key, const at::Tensor& actual) {
  const double error = RelativeError(actual, LmTensors().at(key));
  EXPECT_LT(error, kLmTolerance) << key;
  std::cout << key << ": relative error " << error << "\n";
}

void ExpectRecordedNumber(const hf::Json& record, const std::string& key,
                          double actual) {
  const double error = std::abs(actual / record.at(key).get<double>() - 1);
  EXPECT_LT(error, kLmTolerance) << key << " is " << actual;
  std::cout << key << ": relative error " << error << "\n";
}

// Runs the backward pass too.
std::map<std::string, double> LearnFrom(const Model& model,
                                        const Batch& batch) {
  const Batch on_device = ToDevice(batch, TestDevice());
  const at::Tensor sums =
      SumByDataset(model, on_device, model.LossSums(on_device)).cpu();
  const at::Tensor counts = SumByDataset(model, batch, model.LossCounts(batch));
  std::vector<double> weights;
  for (const LossTerm& term : model.LossTerms()) weights.push_back(term.weight);
  (sums.sum(1) / counts.sum(1) * at::tensor(weights)).sum().backward();
  return NameLosses(model, sums.detach(), counts);
}

void ExpectRecordedGradients(const std::string& prefix, const Model& model) {
  double worst = 0;
  int compared = 0;
  for (const auto& [key, expected] : LmTensors()) {
    if (!key.starts_with(prefix)) continue;
    const double error = RelativeError(
        model.Tensors().at(key.substr(prefix.size())).grad(), expected);
    EXPECT_LT(error, kLmTolerance) << key;
    worst = std::max(worst, error);
    ++compared;
  }
  EXPECT_GT(compared, 20);
  std::cout << prefix << ": worst relative error " << worst << "\n";
}

void ExpectRecordedOutputs(const std::string& name, const std::string& layout,
                           const lm::LanguageModel& model) {
  ExpectRecordedTensor(
      name + "/logits",
      LogitsOf(model, LmRecord(layout)["ids"][0].get<lm::Ids>()));
  const auto prompts =
      lm::Prompts::From(LmRecord(layout)["prompt_ids"].get<IdRows>());
  EXPECT_EQ(
      lm::Generate(model.network(), model.chat(), prompts.To(TestDevice()),
                   std::vector<uint64_t>(3),
                   {Parse<v1::TextSampling>("temperature: 0 max_new_tokens: 8"),
                    1, 512}),
      LmRecord(name)["greedy"].get<IdRows>());
}

class LmReferenceTest : public ::testing::TestWithParam<std::string> {
 protected:
  const std::unique_ptr<lm::LanguageModel> model_ =
      Must(StartLm(LmJob({GetParam()})));
  const hf::Json& record_ = LmRecord(GetParam());
};

TEST_P(LmReferenceTest, SpellsConversationsAsTheChatTemplateDoes) {
  for (int i = 0; const Conversation& chat : RecordedChats()) {
    EXPECT_EQ(model_->chat().Spell(chat).ids, record_["ids"][i].get<lm::Ids>());
    EXPECT_EQ(model_->chat().Prompt(lm::BeforeLastAnswer(chat)),
              record_["prompt_ids"][i].get<lm::Ids>());
    ++i;
  }
}

TEST_P(LmReferenceTest, HasTheLogitsAndTheGreedyTokensOfTransformers) {
  ExpectRecordedOutputs(GetParam(), GetParam(), *model_);
}

TEST_P(LmReferenceTest, PackedSftHasTheLossAndGradientsOfTrlsPaddedBatch) {
  ExpectRecordedNumber(
      record_["sft"], "loss",
      LearnFrom(*model_, BatchOf(*model_, RecordedChats({0, 1})))["loss"]);
  ExpectRecordedGradients(GetParam() + "/sft/gradients/", *model_);
}

INSTANTIATE_TEST_SUITE_P(All, LmReferenceTest,
                         ::testing::Values("qwen2", "llama"),
                         [](const auto& tested) { return tested.param; });

TEST(LmAdapterReferenceTest, ComputesAndLearnsAsPeftDoes) {
  const auto model =
      Must(StartLm(LmJob({"qwen2", "adapter"}, "train { lora { rank: 2 } }")));
  ExpectRecordedOutputs("adapter", "qwen2", *model);
  ExpectRecordedNumber(
      LmRecord("adapter")["sft"], "loss",
      LearnFrom(*model, BatchOf(*model, RecordedChats({0, 1})))["loss"]);
  ExpectRecordedGradients("adapter/sft/gradients/base_model.model.", *model);
}

// Returns the metrics of the recorded completions, which get those rewards.
std::map<std::string, double> LearnFromRecord(
    const lm::LanguageModel& model, const hf::Json& record,
    const std::vector<double>& rewards) {
  const at::Device device = TestDevice();
  for (const auto& [name, change] :
       Must(ReadSafetensors(LmReference("policy.safetensors"))))
    model.Tensors().at(name).detach().add_(change.to(device));
  const size_t prompts = record["prompt_ids"].size();
  const size_t group = rewards.size() / prompts;
  std::vector<Grader> graders;
  for (size_t i = 0; i < prompts; ++i) {
    std::vector<Grade> grades(group);
    for (size_t j = 0; j < group; ++j) grades[j] = {rewards[i * group + j]};
    graders.emplace_back([=](auto) { return grades; });
  }
  Batch batch = BatchOf(model, RecordedExercises(prompts));
  batch.merge(
      Must(model.Assess(ToDevice(batch, device),
                        record["completion_ids"].get<IdRows>(), graders)));
  return LearnFrom(model, batch);
}

TEST(LmObjectiveReferenceTest, GrpoIsTrls) {
  const hf::Json& record = LmRecord("grpo");
  const auto model = Must(StartLm(
      LmJob({"qwen2"}, "model { lm { grpo { num_generations: 3 } } }")));
  const auto values = LearnFromRecord(
      *model, record, record["rewards"].get<std::vector<double>>());
  for (const char* key :
       {"loss", "kl", "reward", "reward_std", "completion_length"})
    ExpectRecordedNumber(record, key, values.at(key));
  ExpectRecordedGradients("grpo/gradients/", *model);
}

TEST(LmObjectiveReferenceTest, OnlineDpoIsTrls) {
  // TRL's own KL counts the padding, so it is ours only where there is none.
  for (const auto& [name, kl] :
       {std::pair("dpo", "unpadded_kl"),
        std::pair("dpo_equal_lengths", "objective/kl")}) {
    const hf::Json& record = LmRecord(name);
    std::vector<double> rewards;
    for (const double chosen : record["chosen"].get<std::vector<double>>())
      rewards.insert(rewards.end(), {1 - chosen, chosen});
    const auto model =
        Must(StartLm(LmJob({"qwen2"}, "model { lm { dpo {} } }")));
    const auto values = LearnFromRecord(*model, record, rewards);
    for (const auto& [theirs, ours] : std::map<std::string, std::string>{
             {"loss", "loss"},
             {kl, "kl"},
             {"rewards/chosen", "chosen_reward"},
             {"rewards/rejected", "rejected_reward"},
             {"rewards/accuracies", "reward_accuracy"},
             {"rewards/margins", "reward_margin"}})
      ExpectRecordedNumber(record, theirs, values.at(ours));
    if (name == std::string("dpo"))
      ExpectRecordedGradients("dpo/gradients/", *model);
  }
}

TEST(LmSamplingReferenceTest, HasTheProbabilitiesOfTransformersWarpers) {
  const at::Tensor& logits = LmTensors().at("sampling/logits");
  std::vector<at::Tensor> found;
  for (const hf::Json& settings : LmRecord("sampling")["settings"]) {
    v1::TextSampling sampling;
    Must(hf::ReadFields(settings, sampling));
    const lm::Shortlist shortlist =
        lm::ShortlistOf(logits.to(TestDevice()), sampling);
    found.push_back(at::zeros_like(logits, at::kDouble)
                        .scatter(1, shortlist.ids, shortlist.probabilities));
  }
  ExpectRecordedTensor("sampling/probabilities", at::stack(found));
  EXPECT_TRUE((at::stack(found) > 0)
                  .equal(LmTensors().at("sampling/probabilities") > 0));
}

TEST(SiglipTextReferenceTest, EmbedsAsTransformersDoes) {
  const auto tower = Must(LoadSiglipText(LmReference("siglip"), TestDevice()));
  const auto table = [](const char* key) {
    return PadIds(LmRecord("siglip")[key].get<IdRows>()).ids.to(TestDevice());
  };
  ExpectRecordedTensor("siglip/masked",
                       tower->Forward(table("ids"), table("mask") > 0));
  ExpectRecordedTensor("siglip/unmasked", tower->Forward(table("ids"), {}));
  EXPECT_THAT(ErrorOf(LoadSiglipText(LmReference("qwen2"), at::kCPU)),
              HasSubstr("config.json"));
}

}  // namespace
}  // namespace vla::test
