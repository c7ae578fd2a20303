// Compares ForeAct with what transformers, diffusers and upstream's own code
// computed at a tiny size. docs/models/foreact.md says how.
#include "tests/support/foreact.h"
#include "worker/models/foreact/batcher.h"
#include "worker/models/foreact/generator.h"
#include "worker/models/foreact/part_configs.h"
#include "worker/models/foreact/solver.h"
#include "worker/models/sources.h"
#include "worker/nn/likeness.h"

namespace vla::test::foreact_reference {
namespace {

using foreact::ViewKey;
using hf::Json;

constexpr char kPrimary[] = "views { name: 'primary' size: [64, 96] } ";
constexpr char kWrist[] = "views { name: 'wrist' size: [32, 64] } ";

Json ReferenceJson(const std::string& name) {
  return Json::parse(Contents(ForeActReference(name)));
}

at::Tensor Stored(const std::string& key) {
  static const auto* const tensors = [] {
    auto* all = new TensorMap(
        Must(ReadSafetensors(ForeActReference("parts.safetensors"))));
    all->merge(Must(ReadSafetensors(ForeActReference("upstream.safetensors"))));
    return all;
  }();
  return tensors->at(key).to(TestDevice());
}

// The references have channels before rows.
at::Tensor StoredPixels(const std::string& key) {
  return Stored(key).movedim(-3, -1);
}

void ExpectMatch(const std::string& key, const at::Tensor& actual,
                 const at::Tensor& expected) {
  const double error = RelativeError(actual, expected);
  EXPECT_LT(error, 1e-4) << key;
  std::cout << key << ": relative error " << error << "\n";
}

class ForeActReferenceTest : public ::testing::Test {
 protected:
  void Load(const std::string& settings) {
    v1::Job job = ForeActFromParts(kPrimary + settings);
    if (job.model().foreact().views_size() > 1) {
      // The system prompt then comes from upstream's config.json.
      job.add_pretrained()->set_path(
          ForeActReference("released/view_embedding.safetensors"));
    }
    model_ = Must(StartForeAct(job));
  }

  const foreact::Generator& generator() const {
    return dynamic_cast<const foreact::Generator&>(*model_);
  }

  template <typename Part>
  const Part& Find() const {
    for (const auto& [prefix, module] : model_->Descendants()) {
      if (const auto* part = dynamic_cast<const Part*>(module)) return *part;
    }
    throw std::logic_error("no such part");
  }

  // With `count` of the samples, and that many of their frames.
  Batch Prepare(int64_t count, int64_t frames) const {
    Samples samples = {{}, std::vector<int64_t>(count), upstream_["captions"]};
    samples.tasks.resize(count);
    for (const v1::Feature& view : model_->data().features()) {
      samples.tensors[view.name()] =
          at::stack({Stored("source/" + view.name()),
                     Stored("target/" + view.name())},
                    1)
              .narrow(0, 0, count)
              .narrow(1, 0, frames)
              .cpu();
    }
    return ToDevice(model_->Prepare(samples, std::vector<uint64_t>(count)),
                    TestDevice());
  }

  Batch WithNoiseOf(const std::string& name, Batch batch) const {
    for (int i = 0; const v1::Feature& view : model_->data().features())
      batch[ViewKey(foreact::kNoise, i++)] =
          StoredPixels(name + "/noise/" + view.name()).unsqueeze(1);
    return batch;
  }

  at::Tensor Loss(const std::string& name) const {
    Batch batch = WithNoiseOf(name, Prepare(3, 2));
    batch[foreact::kLevels] = Stored("sigmas").unsqueeze(1);
    return model_->LossSums(batch)[0].mean();
  }

  // Only the words of `text`, which the references pad on the left.
  static at::Tensor Words(const at::Tensor& text, const at::Tensor& mask) {
    return text.index({mask.to(at::kBool)});
  }

  const Json upstream_ = ReferenceJson("upstream.json");
  std::unique_ptr<Model> model_;
};

constexpr char kNoDropout[] =
    "caption_dropout: 0 image_dropout: 0 joint_dropout: 0 ";

TEST_F(ForeActReferenceTest,
       GemmaMatchesTransformersWithAndWithoutSoftCapping) {
  const at::Tensor mask = Stored("gemma/mask");
  const at::Tensor words = mask.flip(1).to(at::kBool);
  const at::Tensor ids = at::zeros_like(mask).masked_scatter(
      words, Words(Stored("gemma/ids"), mask));
  for (const auto& [key, capping] :
       {std::pair("gemma/sdpa", "false"), std::pair("gemma/eager", "true")}) {
    Load(absl::StrCat(
        "gemma2 { final_logit_softcapping: 0 soft_capping: ", capping, "}"));
    ExpectMatch(key,
                Words(generator().EncodeText({{foreact::kIds, ids}}), words),
                Words(Stored(key), mask));
  }
}

TEST_F(ForeActReferenceTest, AutoencoderMatchesDiffusers) {
  Load("");
  const at::Tensor latents = 0.41407 * StoredPixels("vae/latent");
  ExpectMatch(
      "latents",
      Find<foreact::Encoder>().Forward({Stored("vae/picture") / 127.5 - 1})[0],
      latents);
  ExpectMatch("decoded", Find<foreact::Decoder>().Forward({latents})[0],
              StoredPixels("vae/decoded"));
}

TEST_F(ForeActReferenceTest, TransformerMatchesDiffusers) {
  Load("");
  ExpectMatch("velocity",
              Find<foreact::Transformer>().Forward(
                  {{StoredPixels("transformer/latents").unsqueeze(1)},
                   {},
                   Stored("transformer/timesteps"),
                   Stored("transformer/text"),
                   Stored("transformer/mask").to(at::kBool)})[0],
              StoredPixels("transformer/velocity"));
}

TEST_F(ForeActReferenceTest, EveryStepOfTheSolverMatchesDiffusers) {
  Load("");
  std::vector<double> times;
  nn::Tensors path;
  const nn::Tensors end = foreact::Solve(
      {StoredPixels("sampler/noise")}, 8, 3,
      [&](const nn::Tensors& x, double time) {
        if (!times.empty()) path.push_back(x[0]);
        times.push_back(time);
        const nn::Tensors both =
            Find<foreact::Transformer>()
                .Forward({{x[0].expand({2, -1, -1, -1}).unsqueeze(1)},
                          {},
                          at::full({2}, time, x[0].options()),
                          Stored("sampler/text"),
                          Stored("sampler/mask").to(at::kBool)})[0]
                .split(1);
        return nn::Tensors{at::lerp(both[0], both[1], 4.5)};
      });
  path.push_back(end[0]);
  EXPECT_THAT(times, ElementsAre(999, 954, 899, 832, 749, 642, 499, 299));
  for (int64_t i = 0; i < std::ssize(path); ++i)
    ExpectMatch(absl::StrCat("step ", i), path[i],
                StoredPixels("sampler/latents")[i]);
}

TEST_F(ForeActReferenceTest, PromptsAndTheirEncodingMatchUpstream) {
  Load(absl::StrCat(kWrist, kNoDropout));
  const Batch batch = Prepare(3, 2);
  const at::Tensor& words = batch.at(foreact::kWords);
  EXPECT_TRUE(Words(batch.at(foreact::kIds), words)
                  .equal(Words(Stored("ids"), Stored("mask"))));
  ExpectMatch("text", Words(generator().EncodeText(batch), words),
              Words(Stored("text"), Stored("mask")));
}

TEST_F(ForeActReferenceTest, LossOfOneViewMatchesUpstream) {
  Load(absl::StrCat(kNoDropout,
                    "system_prompt: ", upstream_["system_prompt"].dump()));
  ExpectMatch("loss", Loss("one"), Stored("one/loss"));
}

TEST_F(ForeActReferenceTest, LossAndGradientsOfTwoViewsMatchUpstream) {
  Load(absl::StrCat(kWrist, kNoDropout,
                    "modules_to_unfreeze: ['vae.encoder', 'mllm_backbone']"));
  for (const nn::Weight& weight : model_->Weights())
    weight.tensor.set_requires_grad(!model_->GroupOf(weight).frozen());
  const at::Tensor loss = Loss("two");
  ExpectMatch("loss", loss, Stored("two/loss"));
  loss.backward();
  const TensorMap all =
      Must(ReadSafetensors(ForeActReference("upstream.safetensors")));
  int compared = 0;
  for (const auto& [name, tensor] : model_->Tensors()) {
    const auto expected = all.find("two/grad/" + name);
    if (expected == all.end() || !tensor.requires_grad()) continue;
    ExpectMatch(name, tensor.grad(), expected->second);
    ++compared;
  }
  EXPECT_GE(compared, 63);
}

TEST_F(ForeActReferenceTest, GuidedSamplingOfTwoViewsMatchesUpstream) {
  Load(absl::StrCat(kWrist, "null_image: GREY"));
  for (const auto& [name, scale] :
       upstream_["sampling"]["image_guidance"].items()) {
    const Batch batch = WithNoiseOf(name, Prepare(1, 1));
    v1::PictureSampling sampling;
    sampling.set_image_guidance_scale(scale);
    const nn::Tensors latents = generator().SampleLatents(batch, sampling);
    const TensorMap pictures = generator().PredictPictures(batch, sampling);
    for (int i = 0; const std::string view : {"primary", "wrist"}) {
      ExpectMatch(name, latents[i++],
                  StoredPixels(absl::StrCat(name, "/latents/", view))[-1]);
      const at::Tensor expected =
          255 * StoredPixels(absl::StrCat(name, "/picture/", view))
                    .to(at::kCPU, at::kFloat);
      // Rounded to a byte here, and to 16 bits there.
      EXPECT_LT((pictures.at(view) - expected).abs().max().item<double>(), 0.7);
    }
  }
}

TEST(ForeActReleasedTest, HasUpstreamsNamesAndShapes) {
  auto job = Parse<v1::Job>(
      "model { foreact { text_encoder { vocab_size: 256000 } } }");
  job.mutable_model()->mutable_foreact()->set_tokenizer_path(
      ForeActReference("gemma"));
  v1::DataProfile data;
  for (const char* name : {"a", "b", "c"}) {
    *data.add_features() = Parse<v1::Feature>(
        absl::StrCat("name: '", name, "' camera { resized: [32, 32] }"));
  }
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& [name, tensor] :
       Must(NewModel(job, Described(OneRobot(1, data))))->Tensors())
    shapes[name] = tensor.sizes().vec();
  EXPECT_EQ(shapes,
            ReferenceJson("released_shapes.json").get<decltype(shapes)>());
}

TEST(ForeActReleasedTest, HasTheReleasedPartsSettings) {
  const Json configs = ReferenceJson("released_configs.json");
  const foreact::Settings released = foreact::ReleasedSettings();
  foreact::Settings read = released;
  Must(foreact::ReadTextEncoder(configs["gemma"], read));
  Must(foreact::ReadTransformer(configs["transformer"], read));
  Must(foreact::ReadAutoencoder(configs["vae"], read));
  EXPECT_EQ(read.SerializeAsString(), released.SerializeAsString());
}

TEST(LikenessTest, MatchesScikitImage) {
  const at::Tensor first = Stored("metrics/first");
  ExpectMatch("psnr", nn::Psnr(first, Stored("metrics/second")),
              Stored("metrics/psnr"));
  ExpectMatch("ssim", nn::Ssim(first, Stored("metrics/second")),
              Stored("metrics/ssim"));
}

}  // namespace
}  // namespace vla::test::foreact_reference
