#ifndef VLA_WORKER_DATA_JOB_DATA_H_
#define VLA_WORKER_DATA_JOB_DATA_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/data/conversation_set.h"
#include "worker/models/needs.h"
#include "worker/models/sample_source.h"

namespace vla {

class ContentCache;

// A job's data sets as its model family wants them: split by episode, measured,
// and cut into samples, usually one for each row.
class JobData final : public SampleSource {
 public:
  // REQUIRES: the data sets' paths are local, and `cache` outlives the result.
  // Frames are kept in it unless the job says otherwise.
  static absl::StatusOr<std::unique_ptr<JobData>> Open(
      const v1::Job& job, const ContentCache* cache = nullptr);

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
      // Rows from one sample to the next.
      int64_t stride;
      int64_t samples;

      int64_t RowOf(int64_t sample) const {
        return (sample - first_sample) * stride;
      }
    };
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
  // Null for a robot's data set.
  const ConversationSet* conversations(int dataset) const {
    return sources_[dataset].conversations.get();
  }

 private:
  class Reader;

  // It has either a data set or conversations.
  struct Source {
    std::unique_ptr<Dataset> dataset;
    std::unique_ptr<ConversationSet> conversations;
    std::map<std::string, Column> columns;
    TextColumn tasks;
  };

  absl::Status AddSource(const v1::Job& job,
                         const v1::DatasetSettings& settings);
  void AddEpisode(int dataset, size_t episode, Part& part) const;
  bool IsUsable(int dataset, const Episode& episode) const;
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
  // Pictures are resized to that, or to the family's sizes.
  bool resizes_ = false;
  // Null if frames are not kept.
  const ContentCache* cache_ = nullptr;

  Part training_;

  v1::DataProfile profile_;
  std::vector<std::string> warnings_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_JOB_DATA_H_
