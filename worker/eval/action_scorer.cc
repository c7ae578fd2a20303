// Open-loop errors of predicted actions.
#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "worker/draw/chart.h"
#include "worker/eval/held_out.h"

namespace vla {
namespace {

constexpr int kPlottedChunks = 64;
constexpr int kPlottedDimensions = 64;

// Of some samples, on the CPU.
struct Chunks {
  // [n, horizon, width], in the robot's units.
  at::Tensor recorded;
  at::Tensor predicted;
  // [n, 1, width]: what a model that always gives the mean would predict.
  at::Tensor mean;
  // [n, horizon].
  at::Tensor padding;
};

class ActionScorer final : public Scorer {
 public:
  ActionScorer(HeldOut& held_out, const Model& model)
      : held_out_(held_out),
        model_(model),
        action_(FindFeature(held_out.dataset(), kAction)->vector()) {}

  absl::Status Add(const HeldOutBatch& batch) override {
    VLA_ASSIGN_OR_RETURN(const Chunks chunks, Predict(batch));
    AddErrors(chunks);
    return absl::OkStatus();
  }

  Scores Report() const override {
    Scores scores;
    const auto report = [&](const std::string& suffix,
                            const at::Tensor& dimensions,
                            std::map<std::string, double>& values) {
      values["action_l1" + suffix] =
          errors_.index_select(0, dimensions).mean().item<double>() /
          real_steps_;
      values["action_l1_baseline" + suffix] =
          baseline_errors_.index_select(0, dimensions).mean().item<double>() /
          real_steps_;
    };
    report("", at::arange(action_.width()), scores.overall);
    if (invalid_chunks_ > 0)
      scores.overall["invalid_chunk_rate"] = invalid_chunks_ / chunks_;
    for (int i = 0; i < action_.width(); ++i)
      report("/dim/" + NameOf(i), at::tensor(i), scores.by_dimension);
    for (const v1::DimensionGroup& group : action_.groups()) {
      report("/group/" + group.name(),
             at::tensor(std::vector(group.dimensions().begin(),
                                    group.dimensions().end())),
             scores.by_group);
    }
    return scores;
  }

  absl::Status Draw(v1::EvaluationResult& result) override {
    VLA_RETURN_IF_ERROR(Plot(held_out_.NewPicture("actions", result)));
    return held_out_.DrawFrames(
        [&](const HeldOutBatch& some) {
          return model_.Illustrate(held_out_.Prepare(some.samples, some.seeds));
        },
        result);
  }

 private:
  // The first held-out episode, with whole chunks laid end to end.
  absl::Status Plot(const fs::path& file) {
    const Episode& episode = held_out_.EpisodeOf(held_out_.part().runs[0]);
    std::vector<int64_t> starts;
    for (int64_t row = 0;
         row < episode.length && starts.size() < kPlottedChunks;
         row += horizon_)
      starts.push_back(row);
    Chart chart = {
        absl::StrFormat(
            "Step %d: the actions of held-out episode %d of %s by frame, "
            "predicted every %s",
            held_out_.task().checkpoint.manifest().step(), episode.index,
            held_out_.dataset().name(), Counted(horizon_, "frame")),
        {{"recorded", {0.2, 0.2, 0.25}}, {"predicted", {0.92, 0.42, 0.05}}}};
    for (int i = 0; i < std::min(action_.width(), kPlottedDimensions); ++i)
      chart.panels.push_back({NameOf(i), {{0}}});
    VLA_RETURN_IF_ERROR(
        held_out_.ForEachBatch(starts, [&](const HeldOutBatch& some) {
          VLA_ASSIGN_OR_RETURN(const Chunks chunks, Predict(some));
          for (int64_t i = 0; i < chunks.padding.size(0); ++i)
            AddToChart(chunks, i, chart);
          return absl::OkStatus();
        }));
    return WriteChart(chart, file);
  }

  // What a robot would have at those rows: the observations up to each, and
  // the chunk of actions from it on.
  absl::StatusOr<Samples> ReadWithHistory(std::span<const int64_t> numbers) {
    const int64_t history = model_.execution().history;
    std::vector<int64_t> starts;
    for (const int64_t number : numbers) {
      starts.push_back(std::max(held_out_.part().RunOf(number).first_sample,
                                number - (history - 1)));
    }
    VLA_ASSIGN_OR_RETURN(Samples samples, held_out_.Read(starts));
    const at::Tensor present =
        (at::tensor(at::IntArrayRef(numbers.data(), numbers.size())) -
         at::tensor(starts))
            .unsqueeze(1);
    for (const v1::Feature& feature : model_.data().features()) {
      if (feature.has_text() || feature.name() == kAction) continue;
      samples.tensors.at(PaddingKey(feature.name())) =
          at::arange(history) > present;
    }
    at::Tensor& actions = samples.tensors.at(kAction);
    at::Tensor& padding = samples.tensors.at(PaddingKey(kAction));
    const at::Tensor chunk =
        present + at::arange(actions.size(1) - history + 1);
    actions = at::take_along_dim(actions, chunk.unsqueeze(2), 1);
    padding = padding.gather(1, chunk);
    return samples;
  }

  absl::StatusOr<Chunks> Predict(const HeldOutBatch& some) {
    Samples samples = some.samples;
    if (model_.execution().history > 1) {
      VLA_ASSIGN_OR_RETURN(samples, ReadWithHistory(some.numbers));
    }
    const at::Tensor recorded = samples.tensors.extract(kAction).mapped();
    const at::Tensor padding =
        samples.tensors.extract(PaddingKey(kAction)).mapped();
    const Batch batch = held_out_.Prepare(std::move(samples), some.seeds);
    const auto own = [&](const at::Tensor& actions) {
      return actions.index_select(2, SlotsOf(action_)).to(at::kDouble);
    };
    horizon_ = recorded.size(1);
    return Chunks{own(recorded), own(model_.Predict(batch)),
                  own(model_.PredictMean(batch)), padding};
  }

  void AddErrors(const Chunks& chunks) {
    const auto error_of = [&](const at::Tensor& guess) {
      return (guess - chunks.recorded)
          .abs()
          .masked_fill(chunks.padding.unsqueeze(2), 0)
          .sum(at::IntArrayRef{0, 1});
    };
    const at::Tensor invalid = chunks.predicted.isnan().flatten(1).all(1);
    chunks_ += static_cast<double>(invalid.size(0));
    invalid_chunks_ += invalid.sum().item<double>();
    errors_ = errors_ + error_of(at::where(invalid.view({-1, 1, 1}),
                                           chunks.mean, chunks.predicted));
    baseline_errors_ = baseline_errors_ + error_of(chunks.mean);
    real_steps_ += (~chunks.padding).sum().item<double>();
  }

  std::string NameOf(int dimension) const {
    return action_.names().empty() ? absl::StrCat(dimension)
                                   : action_.names(dimension);
  }

  static void AddToChart(const Chunks& chunks, int64_t sample, Chart& chart) {
    const auto recorded = chunks.recorded.accessor<double, 3>()[sample];
    const auto predicted = chunks.predicted.accessor<double, 3>()[sample];
    const auto steps = (~chunks.padding[sample]).sum().item<int64_t>();
    for (int dimension = 0; dimension < std::ssize(chart.panels); ++dimension) {
      std::vector<Chart::Line>& lines = chart.panels[dimension].lines;
      lines.push_back({1});
      for (int64_t step = 0; step < steps; ++step) {
        const auto frame = static_cast<double>(lines[0].points.size());
        lines[0].points.push_back({frame, recorded[step][dimension]});
        lines.back().points.push_back({frame, predicted[step][dimension]});
      }
    }
  }

  HeldOut& held_out_;
  const Model& model_;
  const v1::Feature::Vector& action_;

  // By dimension, summed over `real_steps_`.
  at::Tensor errors_ = at::zeros({}, at::kDouble);
  at::Tensor baseline_errors_ = errors_;
  double real_steps_ = 0;
  double chunks_ = 0;
  double invalid_chunks_ = 0;
  int64_t horizon_ = 0;
};

}  // namespace

std::unique_ptr<Scorer> NewActionScorer(HeldOut& held_out, const Model& model) {
  return std::make_unique<ActionScorer>(held_out, model);
}

}  // namespace vla
