// Losses and open-loop action errors on the held-out episodes.
#include <ATen/Parallel.h>

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/data/job_data.h"
#include "worker/draw/chart.h"
#include "worker/eval/suite.h"

namespace vla {
namespace {

constexpr char kPlotFile[] = "actions.png";
constexpr int kPlottedChunks = 64;
constexpr int kPlottedDimensions = 64;
// Leaves room among kMaxValues for the baselines and the groups.
constexpr int kReportedDimensions = 400;

// Of some samples, on the CPU.
struct Chunks {
  // [n, horizon, width], in the robot's units.
  at::Tensor recorded;
  at::Tensor predicted;
  // [n, horizon].
  at::Tensor padding;
};

class Validation {
 public:
  Validation(const EvaluationTask& task, const JobData& data,
             const JobData::Part& part)
      : task_(task),
        model_(task.policy.model()),
        action_(task.policy.action()),
        data_(data),
        part_(part) {
    // A reader takes its thread for a loader's, and leaves it one of its own.
    const int threads = at::get_num_threads();
    reader_ = data.NewReader(part);
    at::set_num_threads(threads);
  }

  absl::StatusOr<v1::EvaluationResult> Run() && {
    const int64_t count =
        std::min<int64_t>(task_.suite.validation().samples(), part_.samples);
    std::vector<int64_t> samples(count);
    for (int64_t i = 0; i < count; ++i)
      samples[i] = (2 * i + 1) * part_.samples / (2 * count);
    VLA_RETURN_IF_ERROR(
        ForEachBatch(samples, [&](const Batch& prepared, const Batch& on_device,
                                  const Chunks& chunks) {
          loss_sums_ =
              loss_sums_ +
              at::stack(model_.LossSums(on_device)).to(at::kCPU, at::kDouble);
          loss_counts_ = loss_counts_ + at::tensor(model_.LossCounts(prepared));
          AddErrors(chunks);
        }));
    ReportLosses();
    ReportErrors();
    VLA_RETURN_IF_ERROR(Plot());
    return std::move(result_);
  }

 private:
  using Visit = absl::FunctionRef<void(const Batch& prepared,
                                       const Batch& on_device, const Chunks&)>;

  absl::Status ForEachBatch(std::span<const int64_t> samples, Visit visit) {
    const size_t batch_size =
        task_.policy.manifest().job().train().micro_batch_size();
    while (!samples.empty()) {
      const auto some = samples.first(std::min(batch_size, samples.size()));
      samples = samples.subspan(some.size());
      // Not by the job's seed, so that runs can be compared on the same noise.
      std::vector<uint64_t> seeds;
      for (const int64_t sample : some)
        seeds.push_back(
            DeriveSeed("validation noise", {static_cast<uint64_t>(sample)}));
      VLA_ASSIGN_OR_RETURN(const Batch read, reader_->Read(some));
      const Batch prepared = model_.Prepare(read, seeds);
      const Batch on_device = ToDevice(prepared, task_.policy.device());
      visit(prepared, on_device,
            {read.at(kAction).to(at::kDouble),
             model_.Predict(on_device).to(at::kDouble),
             read.at(PaddingKey(kAction))});
      horizon_ = read.at(kAction).size(1);
    }
    return absl::OkStatus();
  }

  void AddErrors(const Chunks& chunks) {
    const auto error_of = [&](const at::Tensor& guess) {
      return (guess - chunks.recorded)
          .abs()
          .masked_fill(chunks.padding.unsqueeze(2), 0)
          .sum(at::IntArrayRef{0, 1});
    };
    const auto& mean = action_.statistics().mean();
    errors_ = errors_ + error_of(chunks.predicted);
    baseline_errors_ =
        baseline_errors_ +
        error_of(at::tensor(std::vector(mean.begin(), mean.end())));
    real_steps_ += (~chunks.padding).sum().item<double>();
  }

  void ReportLosses() {
    auto& values = *result_.mutable_values();
    const at::Tensor means = loss_sums_ / loss_counts_.clamp_min(1);
    int64_t i = 0;
    for (const LossTerm& term : model_.LossTerms()) {
      const auto mean = means[i++].item<double>();
      values[term.name] = mean;
      values["loss"] += term.weight * mean;
    }
  }

  void ReportErrors() {
    const auto report = [&](const std::string& suffix,
                            const at::Tensor& dimensions) {
      auto& values = *result_.mutable_values();
      values["action_l1" + suffix] =
          errors_.index_select(0, dimensions).mean().item<double>() /
          real_steps_;
      values["action_l1_baseline" + suffix] =
          baseline_errors_.index_select(0, dimensions).mean().item<double>() /
          real_steps_;
    };
    report("", at::arange(action_.width()));
    for (int i = 0; i < std::min(action_.width(), kReportedDimensions); ++i)
      report("/dim/" + NameOf(i), at::tensor(i));
    for (const auto& group :
         task_.policy.manifest().job().data().datasets(0).action_groups()) {
      report("/group/" + group.name(),
             at::tensor(std::vector(group.dimensions().begin(),
                                    group.dimensions().end())));
    }
  }

  std::string NameOf(int dimension) const {
    return action_.names().empty() ? absl::StrCat(dimension)
                                   : action_.names(dimension);
  }

  // The first held-out episode, with whole chunks laid end to end.
  absl::Status Plot() {
    const Episode& episode = data_.episodes()[part_.episodes[0]];
    std::vector<int64_t> starts;
    for (int64_t row = 0;
         row < episode.length && starts.size() < kPlottedChunks;
         row += horizon_)
      starts.push_back(row);
    Chart chart = {
        absl::StrFormat("Step %d: the actions of held-out episode %d by frame, "
                        "predicted every %s",
                        task_.policy.manifest().step(), episode.index,
                        Counted(horizon_, "frame")),
        {{"recorded", {0.2, 0.2, 0.25}}, {"predicted", {0.92, 0.42, 0.05}}}};
    for (int i = 0; i < std::min(action_.width(), kPlottedDimensions); ++i)
      chart.panels.push_back({NameOf(i), {{0}}});
    VLA_RETURN_IF_ERROR(ForEachBatch(
        starts, [&](const Batch&, const Batch&, const Chunks& chunks) {
          for (int64_t i = 0; i < chunks.padding.size(0); ++i)
            AddToChart(chunks, i, chart);
        }));
    result_.add_media(kPlotFile);
    return WriteChart(chart, task_.folder / kPlotFile);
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

  const EvaluationTask& task_;
  const Model& model_;
  const v1::Feature::Vector& action_;
  const JobData& data_;
  const JobData::Part& part_;
  std::unique_ptr<SampleReader> reader_;

  // By loss term.
  at::Tensor loss_sums_ = at::zeros({}, at::kDouble);
  at::Tensor loss_counts_ = loss_sums_;
  // By dimension, summed over `real_steps_`.
  at::Tensor errors_ = loss_sums_;
  at::Tensor baseline_errors_ = loss_sums_;
  double real_steps_ = 0;
  int64_t horizon_ = 0;
  v1::EvaluationResult result_;
};

}  // namespace

absl::StatusOr<v1::EvaluationResult> RunValidation(const EvaluationTask& task) {
  const v1::Manifest& manifest = task.policy.manifest();
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<JobData> data,
                       JobData::Open(manifest.job()));
  const JobData::Part part =
      data->Select(manifest.data().validation_episodes());
  if (part.samples == 0) {
    return absl::FailedPreconditionError(
        "the data set has no held-out episode; a split needs at least two");
  }
  if (data->profile().fingerprint() != manifest.data().fingerprint()) {
    if (!manifest.job().data().allow_changes()) {
      return absl::FailedPreconditionError(
          "the data set has changed since the checkpoint, so a result would "
          "not compare with earlier ones. Restore it, or train with "
          "data.allow_changes.");
    }
    task.warn(
        "the data set has changed since the checkpoint, so results may not "
        "compare with earlier ones");
  }
  return Validation(task, *data, part).Run();
}

}  // namespace vla
