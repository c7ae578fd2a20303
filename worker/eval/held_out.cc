#include "worker/eval/held_out.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <utility>

#include "common/base/random.h"
#include "worker/eval/illustrations.h"

namespace vla {

absl::StatusOr<std::unique_ptr<JobData>> OpenUnchangedData(
    const EvaluationTask& task) {
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<JobData> data,
                       JobData::Open(task.job, task.cache));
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

HeldOut::HeldOut(const EvaluationTask& task, const Model& model,
                 const JobData& data, const JobData::Part& part)
    : task_(task), model_(model), data_(data), part_(part) {
  // A reader takes its thread for a loader's, and leaves it one of its own.
  const int threads = at::get_num_threads();
  reader_ = data.NewReader(part);
  at::set_num_threads(threads);
}

absl::Status HeldOut::ForEachBatch(
    std::span<const int64_t> numbers,
    absl::FunctionRef<absl::Status(const HeldOutBatch&)> visit) {
  const size_t batch_size = task_.job.train().micro_batch_size();
  while (!numbers.empty()) {
    HeldOutBatch batch = {
        numbers.first(std::min(batch_size, numbers.size())), {}, {}};
    numbers = numbers.subspan(batch.numbers.size());
    // Not by the job's seed, so that runs can be compared on the same noise.
    for (const int64_t sample : batch.numbers)
      batch.seeds.push_back(
          DeriveSeed("validation noise", {static_cast<uint64_t>(sample)}));
    VLA_ASSIGN_OR_RETURN(batch.samples, reader_->Read(batch.numbers));
    VLA_RETURN_IF_ERROR(model_.Pose(batch.samples, batch.seeds).status());
    VLA_RETURN_IF_ERROR(visit(batch));
  }
  return absl::OkStatus();
}

Batch HeldOut::Prepare(Samples samples, std::span<const uint64_t> seeds) const {
  return ToDevice(model_.Prepare(std::move(samples), seeds), task_.device);
}

fs::path HeldOut::NewPicture(const std::string& stem,
                             v1::EvaluationResult& result) const {
  const bool mixture = model_.data().datasets_size() > 1;
  const std::string name =
      absl::StrCat(stem, mixture ? "-" + dataset().name() : "", ".png");
  result.add_media(name);
  return task_.folder / name;
}

absl::Status HeldOut::DrawFrames(
    absl::FunctionRef<std::vector<Illustration>(const HeldOutBatch&)>
        illustrate,
    v1::EvaluationResult& result) {
  constexpr size_t kRows = 6;
  const size_t count = std::min(kRows, part_.runs.size());
  std::vector<std::string> captions;
  std::vector<Illustration> columns;
  for (size_t row = 0; row < count; ++row) {
    const JobData::Part::Run& run = part_.runs[row * part_.runs.size() / count];
    const int64_t number = run.first_sample + run.samples / 8;
    captions.push_back(absl::StrCat("Episode ", EpisodeOf(run).index,
                                    ", from frame ", run.RowOf(number)));
    VLA_RETURN_IF_ERROR(
        ForEachBatch({&number, 1}, [&](const HeldOutBatch& one) {
          std::vector<Illustration> more = illustrate(one);
          for (size_t i = 0; i < columns.size(); ++i)
            more[i].pictures = at::cat({columns[i].pictures, more[i].pictures});
          columns = std::move(more);
          for (const std::string& task : one.samples.tasks)
            absl::StrAppend(&captions.back(), ": ", task);
          return absl::OkStatus();
        }));
    if (columns.empty()) return absl::OkStatus();
  }
  return WriteIllustrations(
      absl::StrCat("Step ", task_.checkpoint.manifest().step(),
                   ": held-out episodes of ", dataset().name()),
      columns, captions, NewPicture("frames", result));
}

}  // namespace vla
