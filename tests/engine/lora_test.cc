// LoRA's patterns, checkpoints and exports. The conformance suite runs it with
// every family.
#include <set>

#include "tests/support/lm.h"
#include "worker/models/adapters.h"
#include "worker/train/checkpoint.h"
#include "worker/train/export.h"
#include "worker/weights/weights_file.h"

namespace vla::test {
namespace {

class LoraTest : public ::testing::Test {
 protected:
  static v1::Job Job(const std::string& lora,
                     const std::string& source = "qwen2") {
    return LmJob({source},
                 "train { steps: 4 optimizer { lr: 1e-2 } lora { rank: 2 " +
                     lora + "} }");
  }

  static std::vector<std::string> Adapted(const std::string& lora) {
    const auto model = Must(StartLm(Job(lora, "llama")));
    std::vector<std::string> modules;
    for (const AdaptedMatrix& adapted : AdaptedMatrices(*model))
      modules.push_back(adapted.module);
    return modules;
  }

  static at::Tensor Logits(const Model& model) {
    return LogitsOf(model, {5, 200, 17, 279, 3});
  }
  static at::Tensor Logits(const fs::path& checkpoint) {
    return Logits(
        *Must(Must(Checkpoint::Open(checkpoint)).LoadModel(TestDevice())));
  }

  Recorder Trained(const v1::Job& job) {
    Recorder run = TrainAlone(job, data_, dir_ / "run");
    Must(run.status);
    return run;
  }

  const Chats data_{
      {Exchange("Hi", "Hello"), Exchange("Add a lamp", "No room")}};
  TempDir dir_;
};

TEST_F(LoraTest, PatternsNameModulesAsInPeft) {
  EXPECT_THAT(Adapted("targets: 'q_proj'"),
              ElementsAre("model.layers.0.self_attn.q_proj",
                          "model.layers.1.self_attn.q_proj"));
  EXPECT_THAT(Adapted("targets: ['layers.1.mlp.[ud]*', 'lm_head']"),
              ElementsAre("model.layers.1.mlp.up_proj",
                          "model.layers.1.mlp.down_proj", "lm_head"));
  EXPECT_THAT(Adapted("targets: 'all-embeddings'"),
              ElementsAre("model.embed_tokens"));
  EXPECT_THAT(Adapted("targets: 'all-linear'"),
              AllOf(::testing::SizeIs(14), Not(Contains("lm_head"))));
  EXPECT_EQ(Adapted("").size(), 15);
  EXPECT_EQ(Adapted("modules_to_save: 'mlp'").size(), 9);
}

TEST_F(LoraTest, APatternWithNoEffectIsRefused) {
  EXPECT_THAT(ErrorOf(StartLm(Job("targets: ['q_proj', 'proj']"))),
              AllOf(HasSubstr("train.lora.targets"), HasSubstr("o_proj")));
  EXPECT_THAT(ErrorOf(StartLm(Job("modules_to_save: 'head'"))),
              HasSubstr("train.lora.modules_to_save"));
  EXPECT_THAT(ErrorOf(StartLm(Job("modules_to_save: 'model'"))),
              HasSubstr("is left to adapt"));
}

TEST_F(LoraTest, StartsAsNoChangeAndUntiesOnlyWhatItMust) {
  const at::Tensor base = Logits(*Must(StartLm(LmJob({"qwen2"}))));
  for (const auto& [lora, unties] : std::map<std::string, bool>{
           {"", true},
           {"targets: 'lm_head'", true},
           {"targets: 'all-linear'", false},
           {"targets: 'all-linear' modules_to_save: 'embed_tokens'", true}}) {
    const auto model = Must(StartLm(Job(lora)));
    EXPECT_TRUE(Logits(*model).equal(base)) << lora;
    EXPECT_EQ(model->Tensors().contains("lm_head.weight"), unties) << lora;
  }
  EXPECT_THAT(
      ErrorOf(StartLm(Parse(
          "model { lm { decoder { tie_word_embeddings: true } } }", Job("")))),
      HasSubstr("all-linear"));
}

TEST_F(LoraTest, DropoutActsOnlyInTraining) {
  const auto model = Must(StartLm(
      LmJob({"qwen2", "adapter"}, "train { lora { rank: 2 dropout: 0.5 } }")));
  EXPECT_FALSE(Logits(*model).equal(Logits(*model)));
  model->SetTraining(false);
  EXPECT_TRUE(Logits(*model).equal(Logits(*model)));
}

TEST_F(LoraTest, ACheckpointHasOnlyWhatIsTrainedAndSharesTheRest) {
  const Recorder run =
      Trained(Job("targets: 'v_proj' modules_to_save: 'norm'"));
  std::set<std::string> endings;
  for (const auto& [name, tensor] :
       Must(OpenWeights(run.checkpoints.at(1) / kTrainedFile)))
    endings.insert(name.substr(name.rfind('.', name.rfind('.') - 1) + 1));
  EXPECT_THAT(endings,
              ElementsAre("lora_A.weight", "lora_B.weight", "norm.weight"));
  EXPECT_TRUE(fs::equivalent(run.checkpoints.at(0) / kFrozenFile,
                             run.checkpoints.at(1) / kFrozenFile));
  EXPECT_THAT(run.warnings, IsEmpty());
}

TEST_F(LoraTest, AMergedExportAndALaterJobComputeTheSame) {
  const fs::path checkpoint = Trained(Job("alpha: 7")).checkpoints.at(1);
  const at::Tensor trained = Logits(checkpoint);
  EXPECT_GT(RelativeError(trained, Logits(*Must(StartLm(Job(""))))), 0.05);
  Must(Export(checkpoint, {}, dir_ / "merged"));
  EXPECT_THAT(Contents(dir_ / "merged" / kTrainedFile),
              Not(HasSubstr("lora_")));
  EXPECT_LT(RelativeError(Logits(dir_ / "merged"), trained), 1e-5);
  for (const std::string changes : {"", "train { lora { rank: 3 } }"}) {
    v1::Job later = LmJob({}, changes);
    later.add_pretrained()->set_path(checkpoint);
    EXPECT_LT(RelativeError(Logits(*Must(StartLm(later))), trained), 1e-5);
  }
  EXPECT_THAT(
      ErrorOf(Export(dir_ / "merged", {.adapter = true}, dir_ / "none")),
      HasSubstr("no adapter"));
}

TEST_F(LoraTest, APeftExportLoadsOntoItsBase) {
  v1::Job job = Job("modules_to_save: 'norm'");
  const fs::path checkpoint = Trained(job).checkpoints.at(1);
  EXPECT_THAT(
      Must(Export(checkpoint, {.adapter = true}, dir_ / "peft")).warnings,
      ElementsAre(HasSubstr("names no base model")));
  EXPECT_THAT(
      NamesIn(dir_ / "peft"),
      ElementsAre("adapter_config.json", "adapter_model.safetensors",
                  "chat.json", "tokenizer.json", "tokenizer_config.json"));
  job.add_pretrained()->set_path(dir_ / "peft");
  EXPECT_TRUE(Logits(*Must(StartLm(job))).equal(Logits(checkpoint)));
  EXPECT_THAT(ErrorOf(StartLm(Parse("train { lora { alpha: 5 } }", job))),
              HasSubstr("{rank: 2, alpha: 4"));
  EXPECT_THAT(ErrorOf(StartLm(Parse("model { lm { dpo {} } }", job))),
              HasSubstr("the adapter merged"));
  Replace(dir_ / "peft/adapter_config.json", "\"bias\"",
          R"("use_dora": true, "bias")");
  EXPECT_THAT(ErrorOf(StartLm(job)), HasSubstr("use_dora"));
}

TEST_F(LoraTest, SaysThatPeftCannotLoadAPartOfAModule) {
  const fs::path checkpoint =
      Trained(Job("modules_to_save: 'bias'")).checkpoints.at(1);
  EXPECT_THAT(
      Must(Export(checkpoint, {.adapter = true}, dir_ / "peft")).warnings,
      Contains(HasSubstr("only a part of")));
}

TEST_F(LoraTest, WarnsWhenItFreezesRandomWeights) {
  const v1::Job job = TinyJob("train { steps: 1 lora { rank: 2 } }");
  const Recorder run =
      TrainAlone(job, SyntheticData(job, /*with_camera=*/false), dir_.path());
  Must(run.status);
  EXPECT_THAT(run.warnings, ElementsAre(HasSubstr("modules_to_save")));
}

}  // namespace
}  // namespace vla::test
