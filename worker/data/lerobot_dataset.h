#ifndef VLA_WORKER_DATA_LEROBOT_DATASET_H_
#define VLA_WORKER_DATA_LEROBOT_DATASET_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/data/dataset.h"
#include "worker/data/lerobot_tasks.h"
#include "worker/data/picture_cache.h"

namespace vla {

// For those who look into a data set. Training takes OpenLeRobotDataset.
class LeRobotDataset final : public Dataset {
 public:
  // A column as far as it can be read.
  struct Salvage {
    Column column;
    // Those whose values are all there and finite.
    std::vector<Episode> whole;
    // One for each of the others, or for its file.
    Findings errors;
  };

  // Fails only where nothing can be read. With errors in findings(), episodes
  // may be missing, even all, or lack their frames.
  static absl::StatusOr<std::unique_ptr<LeRobotDataset>> OpenAsItIs(
      const fs::path& root, const Wanted& wanted = {});

  const Findings& findings() const { return findings_; }
  const LeRobotLayout& layout() const { return layout_; }
  const LeRobotIndex& index() const { return index_; }
  const Instructions& instructions() const { return instructions_; }
  // REQUIRES: each is a vector of contents().
  std::map<std::string, Salvage> SalvageColumns(
      const std::vector<std::string>& names) const;

  const v1::DatasetProfile& contents() const override { return contents_; }
  const std::vector<Alias>& aliases() const override { return aliases_; }
  const std::vector<Episode>& episodes() const override {
    return index_.episodes;
  }
  const std::vector<std::string>& warnings() const override {
    return warnings_;
  }
  uint32_t CameraFingerprint() const override {
    return static_cast<uint32_t>(camera_sum_);
  }
  absl::StatusOr<std::map<std::string, Column>> ReadColumns(
      const std::vector<std::string>& names) const override;
  absl::StatusOr<TextColumn> ReadTexts(const std::string& name) const override;
  std::unique_ptr<FrameReader> NewFrameReader() const override;

 private:
  LeRobotDataset(LeRobotLayout layout, Findings findings, const Wanted& wanted);

  absl::Status SumCameras();
  // `errors` is parallel to episodes().
  void CopyNumbers(const LeRobotIndex::DataFile& entry,
                   const absl::StatusOr<ParquetFile>& file,
                   const std::string& name, Column& column,
                   std::vector<absl::Status>& errors) const;
  absl::Status CopyEpisode(const ParquetFile::Cells<double>& cells,
                           size_t position, Column& column) const;
  absl::Status CopyTexts(const LeRobotIndex::DataFile& entry,
                         const std::string& name,
                         TextColumnBuilder& builder) const;

  LeRobotLayout layout_;
  Findings findings_;
  LeRobotIndex index_;
  TaskTable tasks_;
  Instructions instructions_;
  v1::DatasetProfile contents_;
  std::vector<Alias> aliases_;
  std::vector<std::string> warnings_;
  absl::crc32c_t camera_sum_{0};
  mutable PictureCache pictures_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_DATASET_H_
