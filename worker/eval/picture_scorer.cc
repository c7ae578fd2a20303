// How like the true pictures the predicted ones are.
#include <utility>

#include "worker/eval/held_out.h"
#include "worker/nn/likeness.h"

namespace vla {
namespace {

class PictureScorer final : public Scorer {
 public:
  PictureScorer(HeldOut& held_out, const PictureModel& model)
      : held_out_(held_out), model_(model) {
    for (const v1::Feature& feature : held_out.dataset().features()) {
      if (feature.has_camera()) cameras_.push_back(&feature);
    }
  }

  absl::Status Add(const HeldOutBatch& batch) override {
    const TensorMap predicted = Predict(batch);
    for (const v1::Feature* camera : cameras_) {
      const at::Tensor& frames = batch.samples.tensors.at(camera->name());
      const auto add = [&](const std::string& ending, const at::Tensor& guess) {
        auto& sums = sums_[camera->camera().view()];
        sums["psnr" + ending] +=
            nn::Psnr(guess, frames.select(1, -1)).sum().item<double>();
        sums["ssim" + ending] +=
            nn::Ssim(guess, frames.select(1, -1)).sum().item<double>();
      };
      add("", predicted.at(camera->name()));
      // A model that only reproduces the present has no such baseline.
      if (frames.size(1) > 1) add("_baseline", frames.select(1, 0));
    }
    samples_ += static_cast<double>(batch.numbers.size());
    return absl::OkStatus();
  }

  Scores Report() const override {
    Scores scores;
    const auto views = static_cast<double>(sums_.size());
    for (const auto& [view, sums] : sums_) {
      for (const auto& [name, sum] : sums) {
        scores.overall[name] += sum / samples_ / views;
        if (views > 1)
          scores.by_group[absl::StrCat(name, "/view/", view)] = sum / samples_;
      }
    }
    return scores;
  }

  absl::Status Draw(v1::EvaluationResult& result) override {
    return held_out_.DrawFrames(
        [&](const HeldOutBatch& some) {
          const TensorMap predicted = Predict(some);
          std::vector<Illustration> columns;
          for (const v1::Feature* camera : cameras_) {
            const at::Tensor& frames = some.samples.tensors.at(camera->name());
            const std::string view = camera->camera().view() + ": ";
            columns.push_back({view + "source", frames.select(1, 0)});
            columns.push_back(
                {view + "prediction", predicted.at(camera->name())});
            if (frames.size(1) > 1)
              columns.push_back({view + "truth", frames.select(1, -1)});
          }
          return columns;
        },
        result);
  }

 private:
  TensorMap Predict(const HeldOutBatch& batch) const {
    Samples present = batch.samples;
    for (auto& [key, window] : present.tensors) window = window.narrow(1, 0, 1);
    return model_.PredictPictures(
        held_out_.Prepare(std::move(present), batch.seeds), {});
  }

  HeldOut& held_out_;
  const PictureModel& model_;
  std::vector<const v1::Feature*> cameras_;
  // By view, and then by metric.
  std::map<std::string, std::map<std::string, double>> sums_;
  double samples_ = 0;
};

}  // namespace

std::unique_ptr<Scorer> NewPictureScorer(HeldOut& held_out,
                                         const PictureModel& model) {
  return std::make_unique<PictureScorer>(held_out, model);
}

}  // namespace vla
