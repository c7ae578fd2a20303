// What the parts of the validation suite share.
#ifndef VLA_WORKER_EVAL_HELD_OUT_H_
#define VLA_WORKER_EVAL_HELD_OUT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/data/job_data.h"
#include "worker/eval/suite.h"
#include "worker/models/picture_model.h"

namespace vla {

// Refuses data that has changed since the checkpoint, unless the job allows it.
absl::StatusOr<std::unique_ptr<JobData>> OpenUnchangedData(
    const EvaluationTask& task);

// Some of a part's samples, with the same seeds in every evaluation.
struct HeldOutBatch {
  std::span<const int64_t> numbers;
  Samples samples;
  std::vector<uint64_t> seeds;
};

// The held-out episodes of one data set. The references outlive it.
class HeldOut {
 public:
  HeldOut(const EvaluationTask& task, const Model& model, const JobData& data,
          const JobData::Part& part);

  const EvaluationTask& task() const { return task_; }
  const JobData::Part& part() const { return part_; }
  const v1::DatasetProfile& dataset() const {
    return model_.data().datasets(part_.runs[0].dataset);
  }
  const Episode& EpisodeOf(const JobData::Part::Run& run) const {
    return data_.episodes(run.dataset)[run.episode];
  }

  absl::StatusOr<Samples> Read(std::span<const int64_t> numbers) {
    return reader_->Read(numbers);
  }
  absl::Status ForEachBatch(
      std::span<const int64_t> numbers,
      absl::FunctionRef<absl::Status(const HeldOutBatch&)> visit);
  // On the task's device.
  Batch Prepare(Samples samples, std::span<const uint64_t> seeds) const;

  // For a picture of this data set, which it adds to the media: STEM.png, or in
  // a mixture STEM-NAME.png.
  fs::path NewPicture(const std::string& stem,
                      v1::EvaluationResult& result) const;
  // Draws what `illustrate` gives for samples early in a few episodes, if any.
  absl::Status DrawFrames(
      absl::FunctionRef<std::vector<Illustration>(const HeldOutBatch&)>
          illustrate,
      v1::EvaluationResult& result);

 private:
  const EvaluationTask& task_;
  const Model& model_;
  const JobData& data_;
  const JobData::Part& part_;
  std::unique_ptr<SampleReader> reader_;
};

// Results come in three grades of detail, since a large mixture has more than
// can be reported.
struct Scores {
  std::map<std::string, double> overall = {};
  std::map<std::string, double> by_group = {};
  std::map<std::string, double> by_dimension = {};
};

// Compares one kind of prediction with what was recorded.
class Scorer {
 public:
  virtual ~Scorer() = default;

  virtual absl::Status Add(const HeldOutBatch& batch) = 0;
  // These two REQUIRE that Add() came first.
  virtual Scores Report() const = 0;
  // Adds at most two files.
  virtual absl::Status Draw(v1::EvaluationResult& result) = 0;
};

// Each is in the file of its name.
std::unique_ptr<Scorer> NewActionScorer(HeldOut& held_out, const Model& model);
std::unique_ptr<Scorer> NewPictureScorer(HeldOut& held_out,
                                         const PictureModel& model);

}  // namespace vla

#endif  // VLA_WORKER_EVAL_HELD_OUT_H_
