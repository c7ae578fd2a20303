#include "worker/models/foreact/batcher.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/base/random.h"
#include "worker/models/foreact/autoencoder.h"
#include "worker/models/foreact/solver.h"
#include "worker/models/sources.h"

namespace vla::foreact {
namespace {

void AddNoise(const Settings& settings, const char* key, int64_t draws,
              std::span<const uint64_t> seeds, Batch& batch) {
  const int64_t compression = CompressionOf(settings.vae());
  for (int i = 0; i < settings.views_size(); ++i) {
    const Settings::View& view = settings.views(i);
    const at::Tensor noise = at::empty(
        {batch.at(kPresent).size(0), draws, view.size(0) / compression,
         view.size(1) / compression, settings.vae().latent_channels()});
    for (int64_t sample = 0; sample < noise.size(0); ++sample) {
      RandomStream random(DeriveSeed(ViewKey(key, i), {seeds[sample]}));
      std::generate_n(noise[sample].data_ptr<float>(), noise.stride(0),
                      [&] { return static_cast<float>(random.Normal()); });
    }
    batch[ViewKey(key, i)] = noise;
  }
}

// `prompts` come first, whether or not a sentence has them.
void AddPrompts(const PromptWriter& writer,
                const std::vector<std::string>& sentences,
                std::vector<std::vector<int64_t>> prompts, Batch& batch) {
  std::vector<int64_t> rows;
  std::vector<int64_t> truncated;
  for (const std::string& sentence : sentences) {
    const PromptWriter::Prompt prompt = writer.Write(sentence);
    rows.push_back(std::ranges::find(prompts, prompt.ids) - prompts.begin());
    if (rows.back() == std::ssize(prompts)) prompts.push_back(prompt.ids);
    truncated.push_back(prompt.truncated ? 1 : 0);
  }
  const PaddedIds padded = PadIds(prompts);
  batch[kIds] = padded.ids;
  batch[kWords] = padded.real;
  batch[kPrompts] = at::tensor(rows);
  batch[kTruncated] = at::tensor(truncated);
}

// Draws the noise levels, and drops some of the sentences and sources.
void DrawConditions(const Settings& settings, std::span<const uint64_t> seeds,
                    std::vector<std::string>& sentences, Batch& batch) {
  std::vector<float> levels;
  for (int64_t i = 0; i < std::ssize(sentences); ++i) {
    RandomStream random(seeds[i]);
    // Along this line: only the sentence, both, only the sources, neither.
    const double lot = random.Uniform() - settings.caption_dropout();
    if (lot < settings.joint_dropout()) sentences[i].clear();
    if (lot >= 0 && lot < settings.joint_dropout() + settings.image_dropout())
      batch.at(kKept)[i].fill_(false);
    for (int draw = 0; draw < settings.noise_draws(); ++draw) {
      levels.push_back(static_cast<float>(
          ShiftLevel(1 - std::floor(kTimeSteps * random.Uniform()) / kTimeSteps,
                     settings.training_shift())));
    }
  }
  batch[kLevels] = at::tensor(levels).view({-1, settings.noise_draws()});
}

}  // namespace

std::string ViewKey(const char* key, int view) {
  return absl::StrCat(key, "/", view);
}

Batch MakePictureBatch(const Settings& settings, const Samples& samples,
                       std::span<const uint64_t> seeds) {
  Batch batch;
  std::vector<at::Tensor> absent;
  for (int i = 0; i < settings.views_size(); ++i) {
    batch[ViewKey(kFrames, i)] = samples.tensors.at(settings.views(i).key());
    absent.push_back(samples.tensors.at(AbsentKey(settings.views(i).key())));
  }
  batch[kPresent] = ~at::stack(absent, 1);
  if (Reconstructs(settings))
    AddNoise(settings, kLatentNoise, batch.at(ViewKey(kFrames, 0)).size(1),
             seeds, batch);
  return batch;
}

Batch MakeFlowBatch(const Settings& settings, const PromptWriter& writer,
                    const Samples& samples, std::span<const uint64_t> seeds,
                    bool training) {
  Batch batch = MakePictureBatch(settings, samples, seeds);
  batch[kKept] = batch.at(kPresent).clone();
  std::vector<std::string> sentences = samples.tasks;
  sentences.resize(samples.datasets.size());
  if (batch.at(ViewKey(kFrames, 0)).size(1) == 1) {
    AddNoise(settings, kNoise, 1, seeds, batch);
    AddPrompts(writer, sentences, {writer.Write("").ids}, batch);
    return batch;
  }
  if (training) {
    DrawConditions(settings, seeds, sentences, batch);
  } else {
    batch[kLevels] = at::tensor(at::ArrayRef<double>(kFixedLevels))
                         .to(at::kFloat)
                         .repeat({std::ssize(sentences), 1});
  }
  AddNoise(settings, kNoise, batch.at(kLevels).size(1), seeds, batch);
  AddPrompts(writer, sentences, {}, batch);
  return batch;
}

}  // namespace vla::foreact
