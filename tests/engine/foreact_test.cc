// ForeAct's settings, batches, sources and export.
#include "tests/support/foreact.h"

#include "worker/models/foreact/batcher.h"
#include "worker/models/hf_config.h"
#include "worker/models/sources.h"
#include "worker/train/checkpoint.h"
#include "worker/train/export.h"

namespace vla::test::foreact_settings {
namespace {

using hf::Json;

constexpr char kTop[] = "views { name: 'top' size: [32, 32] } ";
constexpr char kTwoViews[] =
    "views { name: 'primary' size: [64, 96] } views { name: 'wrist' size: [32, "
    "64] } ";

v1::Job Tiny(const std::string& variant, const std::string& settings = "") {
  v1::Job job = TinyJob("train { steps: 2 }");
  *job.mutable_model() =
      Parse("foreact {" + settings + "}",
            Parse<v1::ModelSettings>(TinyModels().at(variant)));
  return job;
}

std::string Refusal(const v1::Job& job) {
  return ErrorOf(NewModel(job, SyntheticData(job, true)));
}

absl::StatusOr<std::vector<std::string>> CamerasFor(const std::string& views) {
  v1::DataProfile offered;
  for (const char* name :
       {"images.head", "images.left_wrist", "images.wrist"}) {
    *offered.add_features() =
        Parse<v1::Feature>(absl::StrCat("name: '", name, "' camera {}"));
  }
  VLA_ASSIGN_OR_RETURN(
      const auto chosen,
      foreact::ChooseViews(Parse<foreact::Settings>(views), offered));
  std::vector<std::string> keys(chosen.size());
  std::ranges::transform(chosen, keys.begin(),
                         [](const auto& view) { return view.key(); });
  return keys;
}

TEST(ForeActTest, ViewsTakeTheirKeyThenTheirNameThenWhatIsLeft) {
  EXPECT_THAT(Must(CamerasFor("")), ElementsAre("images.head"));
  EXPECT_THAT(Must(CamerasFor("views { name: 'a' } views { name: 'wrist' } "
                              "views { name: 'b' key: 'images.head' }")),
              ElementsAre("images.left_wrist", "images.wrist", "images.head"));
  EXPECT_THAT(
      ErrorOf(CamerasFor("views { name: 'a' key: 'head' }")),
      AllOf(HasSubstr("model.foreact.views.0.key"), HasSubstr("images.head")));
  EXPECT_THAT(ErrorOf(CamerasFor("views { name: 'a' } views { name: 'a' }")),
              HasSubstr("rename one"));
  EXPECT_THAT(ErrorOf(CamerasFor("views [{ name: 'a' }, { name: 'b' }, { name: "
                                 "'c' }, { name: 'd' }]")),
              HasSubstr("views.3: no camera is left"));
}

TEST(ForeActTest, RefusesSettingsThatCannotWork) {
  for (const auto& [settings, complaint] : std::map<std::string, std::string>{
           {"caption_dropout: 0.9", "add up to more than 1"},
           {"vae { latent_channels: 3 }",
            "model.foreact.vae: encoder_block_out_channels.3"},
           {"vae { decoder_layers_per_block: 1 }", "has 4 stages"},
           {"transformer { num_cross_attention_heads: 5 }",
            "num_cross_attention_heads"},
           {"modules_to_freeze: 'transformer.blocks'",
            "transformer.transformer_blocks"},
           {"modules_to_unfreeze: 'va'", "modules_to_unfreeze"},
           {"modules_to_freeze: 'vae.encoder' modules_to_unfreeze: 'vae'",
            "is unfrozen afterwards"},
           {"gemma2 { attn_logit_softcapping: 1 }", "soft_capping is off"},
           {"max_input_text_tokens: 7", "system_prompt leaves none"},
           {"objective: AUTOENCODER", "text_encoder has no effect"}}) {
    EXPECT_THAT(Refusal(Tiny("foreact", settings)), HasSubstr(complaint))
        << settings;
  }
}

TEST(ForeActTest, UnfreezingComesAfterFreezing) {
  const auto settings = Parse<foreact::Settings>(
      "modules_to_freeze: 'transformer.transformer_blocks' "
      "modules_to_unfreeze: ['transformer.transformer_blocks.1', "
      "'mllm_backbone.model.norm']");
  for (const char* name :
       {"vae.encoder.conv_in.bias", "mllm_backbone.model.embed_tokens.weight",
        "transformer.transformer_blocks.10.scale_shift_table"})
    EXPECT_TRUE(foreact::IsFrozen(settings, name)) << name;
  for (const char* name :
       {"transformer.proj_out.bias", "mllm_backbone.model.norm.weight",
        "transformer.transformer_blocks.1.scale_shift_table"})
    EXPECT_FALSE(foreact::IsFrozen(settings, name)) << name;
}

TEST(ForeActTest, ALongSentenceLosesItsEndAndMarkersStayText) {
  const Tokenizer tokenizer =
      Must(ReadTokenizer(ForeActReference("gemma/tokenizer.json")));
  const auto writer =
      Must(foreact::PromptWriter::Create(tokenizer, "pick", 24));
  const auto cut = writer.Write(std::string(100, 'a'));
  EXPECT_TRUE(cut.truncated);
  EXPECT_EQ(cut.ids.size(), 24);
  EXPECT_THAT(Must(tokenizer.Decode(cut.ids)),
              ::testing::EndsWith("aa<end_of_turn>\n<start_of_turn>model\n"));
  EXPECT_EQ(std::ranges::count(writer.Write("<bos>").ids,
                               Must(tokenizer.IdOf("<bos>"))),
            2);
}

TEST(ForeActTest, DropsConditionsAtTheirSharesOnlyInTraining) {
  constexpr int kCount = 2000;
  const v1::Job job = Tiny("foreact",
                           "caption_dropout: 0.1 joint_dropout: 0.2 "
                           "image_dropout: 0.3 training_shift: 3");
  const SyntheticData data(job, true);
  const auto model = Must(NewModel(job, data));
  std::vector<uint64_t> seeds(kCount);
  std::iota(seeds.begin(), seeds.end(), 0);
  const Samples samples = data.Read(std::vector<int64_t>(kCount, 1));
  const auto share = [](const at::Tensor& x) {
    return x.to(at::kDouble).mean().item<double>();
  };

  const Batch batch = model->Prepare(samples, seeds);
  const at::Tensor blind = ~batch.at(foreact::kKept).squeeze(1);
  const at::Tensor deaf =
      batch.at(foreact::kPrompts) == batch.at(foreact::kWords).sum(1).argmin();
  EXPECT_NEAR(share(deaf & ~blind), 0.1, 0.03);
  EXPECT_NEAR(share(deaf & blind), 0.2, 0.03);
  EXPECT_NEAR(share(~deaf & blind), 0.3, 0.03);
  EXPECT_NEAR(share(batch.at(foreact::kLevels) > 0.75), 0.5, 0.03);

  model->SetTraining(false);
  const Batch fixed = model->Prepare(samples, seeds);
  EXPECT_EQ(share(fixed.at(foreact::kKept)), 1);
  EXPECT_EQ(fixed.at(foreact::kIds).size(0), 1);
  EXPECT_EQ(fixed.at(foreact::kLevels).std(0).max().item<double>(), 0);
}

class ForeActFilesTest : public ::testing::Test {
 protected:
  fs::path Train(const v1::Job& job, const std::string& name) {
    const Recorder run = TrainAlone(job, SyntheticData(job, true), dir_ / name);
    Must(run.status);
    return run.checkpoints.back();
  }

  // What upstream saves: no tokenizer, and no sizes of its parts.
  v1::Job FromReleased(const std::string& views) {
    const fs::path folder = dir_ / "released";
    if (!Exists(folder)) {
      v1::Job first = ForeActFromParts(kTwoViews);
      first.mutable_train()->mutable_optimizer()->set_lr(0.01);
      Must(
          Export(Train(first, "first"), {.type = at::kFloat}, dir_ / "export"));
      Write(folder / "config.json",
            Contents(ForeActReference("released/config.json")));
      fs::copy(dir_ / "export/model.safetensors", folder);
    }
    v1::Job job = ForeActFromParts(views);
    job.add_pretrained()->set_path(folder);
    return job;
  }

  TempDir dir_;
};

TEST_F(ForeActFilesTest, ExportHasUpstreamsNamesAndKeys) {
  const fs::path to = dir_ / "export";
  Must(Export(Train(ForeActFromParts(absl::StrCat(
                        kTwoViews, "system_prompt: 'Draw the next picture.'")),
                    "run"),
              {}, to));
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& [name, tensor] :
       Must(ReadSafetensors(to / "model.safetensors")))
    shapes[name] = tensor.sizes().vec();
  EXPECT_EQ(shapes,
            Json::parse(Contents(ForeActReference("released/names.json")))
                .get<decltype(shapes)>());

  const Json ours = Json::parse(Contents(to / "config.json"));
  const Json theirs =
      Json::parse(Contents(ForeActReference("released/config.json")));
  for (const auto& [key, value] : ours.items()) {
    if (key.ends_with("_id")) {
      EXPECT_TRUE(Exists(to / value.get<std::string>())) << key;
    } else {
      EXPECT_EQ(value, theirs.at(key)) << key;
    }
  }
  for (const char* file : {"manifest.json", "foreact.json"})
    EXPECT_THAT(Contents(to / file), Not(HasSubstr("tests/reference")));
}

TEST_F(ForeActFilesTest, AReleasedCheckpointTakesMoreViewsAfterItsOwn) {
  const std::string two = kTwoViews;
  const at::Tensor grown = Must(StartForeAct(FromReleased(two + kTop)))
                               ->Tensors()
                               .at("view_embedding.weight")
                               .cpu();
  const at::Tensor learnt =
      Must(ReadSafetensors(dir_ / "released/model.safetensors"))
          .at("view_embedding.weight");
  ASSERT_TRUE(learnt.any().item<bool>());
  EXPECT_TRUE(grown.equal(at::constant_pad_nd(learnt, {0, 0, 0, 1})));
  EXPECT_FALSE(Must(StartForeAct(FromReleased(kTop)))
                   ->Tensors()
                   .contains("view_embedding.weight"));
  EXPECT_THAT(ErrorOf(StartForeAct(FromReleased(kTop + two))),
              HasSubstr("has [primary, wrist]"));
}

TEST_F(ForeActFilesTest, StartsFromAnAutoencodersCheckpointOrExport) {
  const fs::path checkpoint = Train(Tiny("foreact_autoencoder"), "first");
  Must(Export(checkpoint, {}, dir_ / "export"));
  v1::Job from_export = Tiny("foreact");
  from_export.mutable_model()->mutable_foreact()->clear_vae();
  v1::Job from_checkpoint = from_export;
  from_checkpoint.add_pretrained()->set_path(checkpoint);
  from_export.mutable_model()->mutable_foreact()->set_vae_id(dir_ / "export");

  const auto load = [](const fs::path& folder) {
    return Must(Must(Checkpoint::Open(folder)).LoadModel(at::kCPU))->Tensors();
  };
  for (const fs::path& second :
       {Train(from_checkpoint, "a"), Train(from_export, "b")}) {
    const TensorMap loaded = load(second);
    for (const auto& [name, tensor] : load(checkpoint))
      EXPECT_TRUE(tensor.equal(loaded.at(name))) << name;
  }
}

TEST_F(ForeActFilesTest, ALaterAutoencoderReplacesOnlyItsPart) {
  const fs::path whole =
      Train(Tiny("foreact", "system_prompt: 'Look'"), "whole");
  const fs::path part = Train(Tiny("foreact_autoencoder"), "part");
  v1::Job job = Tiny("foreact");
  job.mutable_model()->mutable_foreact()->clear_transformer();
  job.add_pretrained()->set_path(whole);
  job.add_pretrained()->set_path(part);
  EXPECT_EQ(Contents(Train(job, "both") / "foreact.json"),
            Contents(whole / "foreact.json"));

  job.mutable_pretrained()->SwapElements(0, 1);
  EXPECT_THAT(TrainAlone(job, SyntheticData(job, true), dir_ / "idle").warnings,
              Contains(HasSubstr("pretrained.0 has no effect")));
}

TEST_F(ForeActFilesTest, NamesTheFileAndKeyOfAPartThatItLacks) {
  fs::copy(ForeActReference("sana"), dir_ / "sana",
           fs::copy_options::recursive);
  Replace(dir_ / "sana/transformer/config.json", R"("qk_norm": null)",
          R"("qk_norm": "rms_norm")");
  v1::Job job = ForeActFromParts(kTop);
  job.mutable_model()->mutable_foreact()->set_diffusion_model_id(dir_ / "sana");
  EXPECT_THAT(
      ErrorOf(StartForeAct(job)),
      AllOf(HasSubstr("model.foreact.diffusion_model_id"),
            HasSubstr("transformer/config.json"), HasSubstr("qk_norm")));
}

}  // namespace
}  // namespace vla::test::foreact_settings
