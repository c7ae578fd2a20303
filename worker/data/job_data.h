#ifndef VLA_WORKER_DATA_JOB_DATA_H_
#define VLA_WORKER_DATA_JOB_DATA_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "worker/data/conversation_file.h"
#include "worker/data/dataset.h"
#include "worker/models/needs.h"
#include "worker/models/sample_source.h"

namespace vla {

// A job's data sets as its model family wants them: split by episode, measured,
// and cut into samples, one for each row.
class JobData final : public SampleSource {
 public:
  // REQUIRES: the data sets' paths are local.
  static absl::StatusOr<std::unique_ptr<JobData>> Open(const v1::Job& job);

  const v1::DataProfile& profile() const override { return profile_; }
  std::unique_ptr<SampleReader> NewReader() const override;
  const std::vector<std::string>& warnings() const { return warnings_; }

  // Some episodes, with their rows numbered through as samples.
  struct Part {
    struct Run {
      int dataset;
      // A position in episodes(dataset).
      size_t episode;
      int64_t first_sample;
    };
    void Add(int dataset, size_t episode, int64_t length);
    const Run& RunOf(int64_t sample) const;

    std::vector<Run> runs;
    int64_t samples = 0;
  };
  const Part& training() const { return training_; }
  // Those of the episodes with these indices that the data set still has.
  Part Select(int dataset, std::span<const int64_t> indices) const;
  // `part` outlives the reader.
  std::unique_ptr<SampleReader> NewReader(const Part& part) const;
  const std::vector<Episode>& episodes(int dataset) const;

 private:
  class Reader;

  // It has either a data set or conversations.
  struct Source {
    std::unique_ptr<Dataset> dataset;
    std::optional<ConversationFile> conversations;
    std::map<std::string, Column> columns;
    TextColumn tasks;
  };

  absl::Status AddSource(const v1::DatasetSettings& settings);
  absl::Status ReadRows(int dataset);
  // Returns the episodes that are for training.
  absl::StatusOr<std::vector<Episode>> Split(int dataset,
                                             const v1::DataSettings& settings);
  // For each episode, whether it is held out.
  absl::StatusOr<std::vector<bool>> ChooseHeldOut(
      int dataset, const v1::DataSettings& settings);
  void Measure(int dataset, std::span<const Episode> training);
  void Share(const v1::DataSettings& settings);
  void Warn(int dataset, const std::string& text);
  std::string Fingerprint() const;

  std::vector<Source> sources_;
  DataNeeds needs_;
  // Height and width; empty to keep the stored ones.
  std::vector<int> image_size_;

  Part training_;

  v1::DataProfile profile_;
  std::vector<std::string> warnings_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_JOB_DATA_H_
