// Losses and open-loop action errors on the held-out episodes.
#include <ATen/Parallel.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/data/job_data.h"
#include "worker/draw/chart.h"
#include "worker/eval/illustrations.h"
#include "worker/eval/suite.h"
#include "worker/train/losses.h"

namespace vla {
namespace {

constexpr int kPlottedChunks = 64;
constexpr int kPlottedDimensions = 64;
constexpr size_t kIllustratedSamples = 6;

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

// Of one data set. Results come in three grades of detail, since a large
// mixture has more than can be reported.
struct Findings {
  int64_t samples = 0;
  // [terms, data sets].
  at::Tensor loss_sums = at::zeros({}, at::kDouble);
  at::Tensor loss_counts = loss_sums;
  std::map<std::string, double> overall = {};
  std::map<std::string, double> by_group = {};
  std::map<std::string, double> by_dimension = {};
};

// On the held-out episodes of one data set.
class Validation {
 public:
  Validation(const EvaluationTask& task, const Model& model,
             const JobData& data, const JobData::Part& part)
      : task_(task),
        model_(model),
        dataset_(model.data().datasets(part.runs[0].dataset)),
        action_(dataset_.conversations()
                    ? v1::Feature::Vector::default_instance()
                    : FindFeature(dataset_, kAction)->vector()),
        data_(data),
        part_(part) {
    // A reader takes its thread for a loader's, and leaves it one of its own.
    const int threads = at::get_num_threads();
    reader_ = data.NewReader(part);
    at::set_num_threads(threads);
  }

  absl::StatusOr<Findings> Measure() {
    const int64_t count =
        std::min<int64_t>(task_.suite.validation().samples(), part_.samples);
    std::vector<int64_t> numbers(count);
    for (int64_t i = 0; i < count; ++i)
      numbers[i] = (2 * i + 1) * part_.samples / (2 * count);
    Findings findings = {count};
    VLA_RETURN_IF_ERROR(ForEachBatch(
        numbers, [&](Numbers some, const Samples& samples, Seeds seeds) {
          const Batch batch = model_.Prepare(samples, seeds);
          const Batch on_device = ToDevice(batch, task_.device);
          findings.loss_sums =
              findings.loss_sums +
              SumByDataset(model_, on_device, model_.LossSums(on_device)).cpu();
          findings.loss_counts =
              findings.loss_counts +
              SumByDataset(model_, batch, model_.LossCounts(batch));
          if (dataset_.conversations()) return absl::OkStatus();
          VLA_ASSIGN_OR_RETURN(const Chunks chunks,
                               Predict(some, samples, seeds));
          AddErrors(chunks);
          return absl::OkStatus();
        }));
    if (!dataset_.conversations()) ReportErrors(findings);
    return findings;
  }

  // The first held-out episode, with whole chunks laid end to end.
  // REQUIRES: Measure() came first, and the data set is a robot's.
  absl::Status Plot(const fs::path& file) {
    const JobData::Part::Run& run = part_.runs[0];
    const Episode& episode = data_.episodes(run.dataset)[run.episode];
    std::vector<int64_t> starts;
    for (int64_t row = 0;
         row < episode.length && starts.size() < kPlottedChunks;
         row += horizon_)
      starts.push_back(row);
    Chart chart = {
        absl::StrFormat(
            "Step %d: the actions of held-out episode %d of %s by frame, "
            "predicted every %s",
            task_.checkpoint.manifest().step(), episode.index, dataset_.name(),
            Counted(horizon_, "frame")),
        {{"recorded", {0.2, 0.2, 0.25}}, {"predicted", {0.92, 0.42, 0.05}}}};
    for (int i = 0; i < std::min(action_.width(), kPlottedDimensions); ++i)
      chart.panels.push_back({NameOf(i), {{0}}});
    VLA_RETURN_IF_ERROR(ForEachBatch(
        starts, [&](Numbers some, const Samples& samples, Seeds seeds) {
          VLA_ASSIGN_OR_RETURN(const Chunks chunks,
                               Predict(some, samples, seeds));
          for (int64_t i = 0; i < chunks.padding.size(0); ++i)
            AddToChart(chunks, i, chart);
          return absl::OkStatus();
        }));
    return WriteChart(chart, file);
  }

  // The pictures that the model predicts early in a few episodes. Returns
  // whether it predicts any.
  absl::StatusOr<bool> Illustrate(const fs::path& file) {
    const size_t count = std::min(kIllustratedSamples, part_.runs.size());
    std::vector<int64_t> numbers;
    std::vector<std::string> captions;
    for (size_t i = 0; i < count; ++i) {
      const JobData::Part::Run& run = part_.runs[i * part_.runs.size() / count];
      const Episode& episode = data_.episodes(run.dataset)[run.episode];
      numbers.push_back(run.first_sample + episode.length / 8);
      captions.push_back(absl::StrCat("Episode ", episode.index,
                                      ", from frame ", episode.length / 8));
    }
    std::vector<Illustration> columns;
    size_t row = 0;
    VLA_RETURN_IF_ERROR(ForEachBatch(
        numbers, [&](Numbers, const Samples& samples, Seeds seeds) {
          std::vector<Illustration> more = model_.Illustrate(
              ToDevice(model_.Prepare(samples, seeds), task_.device));
          for (size_t i = 0; i < columns.size(); ++i)
            more[i].pictures = at::cat({columns[i].pictures, more[i].pictures});
          columns = std::move(more);
          for (const std::string& task : samples.tasks)
            absl::StrAppend(&captions[row++], ": ", task);
          return absl::OkStatus();
        }));
    if (columns.empty()) return false;
    VLA_RETURN_IF_ERROR(WriteIllustrations(
        absl::StrCat("Step ", task_.checkpoint.manifest().step(),
                     ": held-out episodes of ", dataset_.name()),
        columns, captions, file));
    return true;
  }

 private:
  using Numbers = std::span<const int64_t>;
  using Seeds = std::span<const uint64_t>;

  absl::Status ForEachBatch(
      Numbers numbers,
      absl::FunctionRef<absl::Status(Numbers, const Samples&, Seeds)> visit) {
    const size_t batch_size = task_.job.train().micro_batch_size();
    while (!numbers.empty()) {
      const auto some = numbers.first(std::min(batch_size, numbers.size()));
      numbers = numbers.subspan(some.size());
      // Not by the job's seed, so that runs can be compared on the same noise.
      std::vector<uint64_t> seeds;
      for (const int64_t sample : some)
        seeds.push_back(
            DeriveSeed("validation noise", {static_cast<uint64_t>(sample)}));
      VLA_ASSIGN_OR_RETURN(const Samples samples, reader_->Read(some));
      VLA_RETURN_IF_ERROR(visit(some, samples, seeds));
    }
    return absl::OkStatus();
  }

  // What a robot would have at those rows: the observations up to each, and
  // the chunk of actions from it on.
  absl::StatusOr<Samples> ReadWithHistory(Numbers numbers) {
    const int64_t history = model_.execution().history;
    std::vector<int64_t> starts;
    for (const int64_t number : numbers) {
      starts.push_back(
          std::max(part_.RunOf(number).first_sample, number - (history - 1)));
    }
    VLA_ASSIGN_OR_RETURN(Samples samples, reader_->Read(starts));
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

  absl::StatusOr<Chunks> Predict(Numbers numbers, Samples samples,
                                 Seeds seeds) {
    if (model_.execution().history > 1) {
      VLA_ASSIGN_OR_RETURN(samples, ReadWithHistory(numbers));
    }
    const at::Tensor recorded = samples.tensors.extract(kAction).mapped();
    const at::Tensor padding =
        samples.tensors.extract(PaddingKey(kAction)).mapped();
    const Batch batch =
        ToDevice(model_.Prepare(std::move(samples), seeds), task_.device);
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
    invalid_chunks_ += invalid.sum().item<double>();
    errors_ = errors_ + error_of(at::where(invalid.view({-1, 1, 1}),
                                           chunks.mean, chunks.predicted));
    baseline_errors_ = baseline_errors_ + error_of(chunks.mean);
    real_steps_ += (~chunks.padding).sum().item<double>();
  }

  void ReportErrors(Findings& findings) const {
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
    report("", at::arange(action_.width()), findings.overall);
    if (invalid_chunks_ > 0)
      findings.overall["invalid_chunk_rate"] =
          invalid_chunks_ / static_cast<double>(findings.samples);
    for (int i = 0; i < action_.width(); ++i)
      report("/dim/" + NameOf(i), at::tensor(i), findings.by_dimension);
    for (const v1::DimensionGroup& group : action_.groups()) {
      report("/group/" + group.name(),
             at::tensor(std::vector(group.dimensions().begin(),
                                    group.dimensions().end())),
             findings.by_group);
    }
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

  const EvaluationTask& task_;
  const Model& model_;
  const v1::DatasetProfile& dataset_;
  const v1::Feature::Vector& action_;
  const JobData& data_;
  const JobData::Part& part_;
  std::unique_ptr<SampleReader> reader_;

  // By dimension, summed over `real_steps_`.
  at::Tensor errors_ = at::zeros({}, at::kDouble);
  at::Tensor baseline_errors_ = errors_;
  double real_steps_ = 0;
  double invalid_chunks_ = 0;
  int64_t horizon_ = 0;
};

absl::StatusOr<std::unique_ptr<JobData>> OpenUnchangedData(
    const EvaluationTask& task) {
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<JobData> data, JobData::Open(task.job));
  if (data->profile().fingerprint() ==
      task.checkpoint.manifest().data().fingerprint())
    return data;
  if (!task.job.data().allow_changes()) {
    return absl::FailedPreconditionError(
        "the data set has changed since the checkpoint, so a result would "
        "not compare with earlier ones. Restore it, or train with "
        "data.allow_changes.");
  }
  task.warn(
      "the data set has changed since the checkpoint, so results may not "
      "compare with earlier ones");
  return data;
}

// `findings` are by data set.
void Report(const EvaluationTask& task, const Model& model,
            const std::map<int, Findings>& findings,
            v1::EvaluationResult& result) {
  const auto& datasets = model.data().datasets();
  Findings all;
  double robots_share = 0;
  for (const auto& [dataset, found] : findings) {
    // Each counts as in training, however many of its samples were looked at.
    const double share = datasets[dataset].share();
    const double scale = share / static_cast<double>(found.samples);
    all.loss_sums = all.loss_sums + found.loss_sums * scale;
    all.loss_counts = all.loss_counts + found.loss_counts * scale;
    for (const auto& [name, value] : found.overall) {
      all.overall[name] += share * value;
    }
    if (!found.overall.empty()) robots_share += share;
  }
  for (auto& [name, value] : all.overall) value /= robots_share;
  all.overall.merge(NameLosses(model, all.loss_sums, all.loss_counts));

  auto& values = *result.mutable_values();
  int64_t left_out = 0;
  const auto add = [&](const std::string& name, double value) {
    if (std::ssize(values) < kMaxValues) {
      values[name] = value;
    } else {
      ++left_out;
    }
  };
  for (const auto& [name, value] : all.overall) add(name, value);
  for (const auto grade :
       {&Findings::overall, &Findings::by_group, &Findings::by_dimension}) {
    for (const auto& [dataset, found] : findings) {
      const std::string suffix =
          datasets.size() > 1 ? DatasetSuffix(datasets[dataset]) : "";
      for (const auto& [name, value] : found.*grade) {
        const size_t slash = std::min(name.find('/'), name.size());
        add(absl::StrCat(name.substr(0, slash), suffix, name.substr(slash)),
            value);
      }
    }
  }
  if (left_out > 0) {
    task.warn(absl::StrCat("left out ", Counted(left_out, "detailed value"),
                           " beyond ", kMaxValues,
                           "; give each data set a suite of its own"));
  }
}

}  // namespace

absl::StatusOr<v1::EvaluationResult> RunValidation(const EvaluationTask& task) {
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<JobData> data,
                       OpenUnchangedData(task));
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model,
                       task.checkpoint.LoadModel(task.device));
  const auto& datasets = model->data().datasets();
  std::map<int, Findings> findings;
  v1::EvaluationResult result;
  for (int i = 0; i < datasets.size(); ++i) {
    const JobData::Part part =
        data->Select(i, datasets[i].validation_episodes());
    if (part.samples == 0 || (task.suite.has_dataset() &&
                              task.suite.dataset() != datasets[i].name()))
      continue;
    Validation validation(task, *model, *data, part);
    VLA_ASSIGN_OR_RETURN(findings[i], validation.Measure());
    if (datasets[i].conversations() || result.media_size() + 2 > kMaxMedia)
      continue;
    const std::string ending =
        datasets.size() == 1 ? ".png"
                             : absl::StrCat("-", datasets[i].name(), ".png");
    VLA_RETURN_IF_ERROR(validation.Plot(task.folder / ("actions" + ending)));
    result.add_media("actions" + ending);
    VLA_ASSIGN_OR_RETURN(
        const bool illustrated,
        validation.Illustrate(task.folder / ("frames" + ending)));
    if (illustrated) result.add_media("frames" + ending);
  }
  if (findings.empty()) {
    return absl::FailedPreconditionError(
        "the data set has no held-out episode; a split needs at least two");
  }
  Report(task, *model, findings, result);
  return result;
}

}  // namespace vla
