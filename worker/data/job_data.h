#ifndef VLA_WORKER_DATA_JOB_DATA_H_
#define VLA_WORKER_DATA_JOB_DATA_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/data/dataset.h"
#include "worker/train/sample_source.h"

namespace vla {

// A job's data set as its model family wants it: split by episode, measured,
// and cut into samples, one for each row.
class JobData final : public SampleSource {
 public:
  static absl::StatusOr<std::unique_ptr<JobData>> Open(const v1::Job& job);

  const v1::DataProfile& profile() const override { return profile_; }
  std::unique_ptr<SampleReader> NewReader() const override;
  const std::vector<std::string>& warnings() const { return warnings_; }

  // Some of the episodes, with their rows numbered through as samples.
  struct Part {
    void Add(size_t episode, int64_t length);

    // Positions in the data set's episodes, and the first sample of each.
    std::vector<size_t> episodes;
    std::vector<int64_t> first_samples;
    int64_t samples = 0;
  };
  // Those of the episodes with these indices that the data set still has.
  Part Select(std::span<const int64_t> indices) const;
  // `part` outlives the reader.
  std::unique_ptr<SampleReader> NewReader(const Part& part) const;
  const std::vector<Episode>& episodes() const { return dataset_->episodes(); }

 private:
  class Reader;

  void Split(double validation_fraction);
  void Describe(const v1::Normalization& chosen);
  std::string Fingerprint() const;

  std::unique_ptr<Dataset> dataset_;
  DataNeeds needs_;
  std::map<std::string, Column> columns_;
  // Height and width; empty to keep the stored ones.
  std::vector<int> image_size_;

  Part training_;

  v1::DataProfile profile_;
  std::vector<std::string> warnings_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_JOB_DATA_H_
