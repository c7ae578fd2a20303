// Losses, and the errors of what the model predicts, on held-out episodes.
#include <algorithm>

#include "common/base/text.h"
#include "worker/eval/held_out.h"
#include "worker/train/losses.h"

namespace vla {
namespace {

// Of one data set.
struct Findings : Scores {
  int64_t samples = 0;
  // [terms, data sets].
  at::Tensor loss_sums = at::zeros({}, at::kDouble);
  at::Tensor loss_counts = loss_sums;
};

// Null for conversations, which have only their losses.
std::unique_ptr<Scorer> ScorerFor(HeldOut& held_out, const Model& model) {
  if (held_out.dataset().conversations()) return nullptr;
  const auto* draws = dynamic_cast<const PictureModel*>(&model);
  return draws ? NewPictureScorer(held_out, *draws)
               : NewActionScorer(held_out, model);
}

absl::StatusOr<Findings> Measure(HeldOut& held_out, const Model& model,
                                 Scorer* scorer) {
  const EvaluationTask& task = held_out.task();
  const int64_t all = held_out.part().samples;
  Findings findings;
  findings.samples = std::min<int64_t>(task.suite.validation().samples(), all);
  std::vector<int64_t> numbers(findings.samples);
  for (int64_t i = 0; i < findings.samples; ++i)
    numbers[i] = (2 * i + 1) * all / (2 * findings.samples);
  VLA_RETURN_IF_ERROR(
      held_out.ForEachBatch(numbers, [&](const HeldOutBatch& some) {
        const Batch batch = model.Prepare(some.samples, some.seeds);
        const Batch on_device = ToDevice(batch, task.device);
        findings.loss_sums =
            findings.loss_sums +
            SumByDataset(model, on_device, model.LossSums(on_device)).cpu();
        findings.loss_counts =
            findings.loss_counts +
            SumByDataset(model, batch, model.LossCounts(batch));
        return scorer ? scorer->Add(some) : absl::OkStatus();
      }));
  if (scorer) static_cast<Scores&>(findings) = scorer->Report();
  return findings;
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
       {&Scores::overall, &Scores::by_group, &Scores::by_dimension}) {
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
    HeldOut held_out(task, *model, *data, part);
    const std::unique_ptr<Scorer> scorer = ScorerFor(held_out, *model);
    VLA_ASSIGN_OR_RETURN(findings[i], Measure(held_out, *model, scorer.get()));
    if (scorer && result.media_size() + 2 <= kMaxMedia)
      VLA_RETURN_IF_ERROR(scorer->Draw(result));
  }
  if (findings.empty()) {
    return absl::FailedPreconditionError(
        "the data set has no held-out episode; a split needs at least two");
  }
  Report(task, *model, findings, result);
  return result;
}

}  // namespace vla
