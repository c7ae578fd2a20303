#ifndef VLA_WORKER_DATA_LEROBOT_DATASET_H_
#define VLA_WORKER_DATA_LEROBOT_DATASET_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/data/lerobot_tasks.h"
#include "worker/data/picture_cache.h"

namespace vla {

class LeRobotDataset final : public StoredDataset {
 public:
  static absl::StatusOr<std::unique_ptr<LeRobotDataset>> OpenAsItIs(
      const fs::path& root, const Wanted& wanted = {});

  const LeRobotLayout& layout() const { return layout_; }
  const LeRobotIndex& index() const { return index_; }

  std::string format() const override {
    return "LeRobot " + layout_.info.version;
  }
  const Findings& findings() const override { return findings_; }
  const Instructions& instructions() const override { return instructions_; }
  std::map<std::string, Salvage> SalvageColumns(
      const std::vector<std::string>& names) const override;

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

// Null for a data set of another format.
inline const LeRobotDataset* AsLeRobot(const Dataset& dataset) {
  return dynamic_cast<const LeRobotDataset*>(&dataset);
}

// For each episode its frames, if the camera is stored as video; or else null.
const std::vector<LeRobotIndex::Frames>* ClipsOf(const Dataset& dataset,
                                                 const std::string& camera);

}  // namespace vla

#endif  // VLA_WORKER_DATA_LEROBOT_DATASET_H_
