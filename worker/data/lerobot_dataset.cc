#include <algorithm>
#include <cmath>
#include <utility>

#include "worker/data/dataset.h"
#include "worker/data/lerobot_index.h"
#include "worker/data/parquet_file.h"
#include "worker/data/picture_cache.h"

namespace vla {
namespace {

using Kind = LeRobotLayout::Feature::Kind;

constexpr size_t kPictureCacheBytes = size_t{1} << 30;

class LeRobotFrameReader final : public FrameReader {
 public:
  LeRobotFrameReader(const LeRobotIndex& index, PictureCache& pictures)
      : index_(index), pictures_(pictures) {}

  absl::StatusOr<ImageView> Read(const std::string& camera, size_t episode,
                                 int64_t frame) override {
    const auto clips = index_.frames_by_camera.find(camera);
    absl::StatusOr<ImageView> image;
    if (clips == index_.frames_by_camera.end()) {
      image = ReadPicture(camera, index_.rows[episode], frame);
    } else {
      const LeRobotIndex::Frames& clip = clips->second[episode];
      image = video_readers_[camera].Read(*clip.video, clip.first + frame);
    }
    if (image.ok()) return image;
    return WithContext(
        image.status(),
        absl::StrCat("episode ", index_.episodes[episode].index));
  }

 private:
  absl::StatusOr<ImageView> ReadPicture(const std::string& camera,
                                        const LeRobotIndex::Rows& rows,
                                        int64_t frame) {
    const LeRobotIndex::DataFile& file = index_.data_files[rows.file];
    const int64_t row = rows.first + frame;
    const auto start = std::ranges::upper_bound(file.group_starts, row) - 1;
    VLA_ASSIGN_OR_RETURN(
        const PictureCache::Group group,
        pictures_.Get(file.path, camera,
                      static_cast<int>(start - file.group_starts.begin())));
    return WithContext(
        picture_decoder_.DecodePicture(group->at(row - *start)),
        absl::StrCat(file.path.string(), ": ", camera, ", row ", row));
  }

  const LeRobotIndex& index_;
  PictureCache& pictures_;
  std::map<std::string, VideoReader> video_readers_;
  Decoder picture_decoder_;
};

// The footer of a Parquet file has the size of every column in every group.
absl::Status AddFooter(const fs::path& path, absl::crc32c_t& sum) {
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path));
  std::string tail(std::min<int64_t>(file.size(), 16 << 10), '\0');
  VLA_RETURN_IF_ERROR(file.Read(file.size() - std::ssize(tail), tail));
  sum = absl::ExtendCrc32c(sum, absl::StrCat(file.size(), tail));
  return absl::OkStatus();
}

class LeRobotDataset final : public Dataset {
 public:
  explicit LeRobotDataset(LeRobotIndex index) : index_(std::move(index)) {}

  // Lists the features, with the cameras' sizes as the files have them.
  absl::Status Survey(const LeRobotLayout& layout) {
    contents_.set_fps(layout.fps);
    for (const auto& [name, kind, element_names] : layout.features) {
      if (kind == Kind::kVideo && !index_.frames_by_camera.contains(name))
        continue;
      v1::Feature& feature = *contents_.add_features();
      feature.set_name(name);
      if (kind == Kind::kVector) {
        VLA_ASSIGN_OR_RETURN(const ParquetFile file,
                             ParquetFile::Open(index_.data_files[0].path));
        VLA_ASSIGN_OR_RETURN(const auto numbers, file.ReadNumbers(name));
        feature.mutable_vector()->set_width(numbers.width);
        if (std::ssize(element_names) != numbers.width) continue;
        feature.mutable_vector()->mutable_names()->Add(element_names.begin(),
                                                       element_names.end());
        continue;
      }
      VLA_ASSIGN_OR_RETURN(const ImageView first,
                           NewFrameReader()->Read(name, 0, 0));
      feature.mutable_camera()->set_height(first.height);
      feature.mutable_camera()->set_width(first.width);
    }
    for (const auto& [camera, clips] : index_.frames_by_camera) {
      for (const LeRobotIndex::Frames& clip : clips) {
        camera_sum_ = absl::ExtendCrc32c(
            camera_sum_,
            absl::StrCat(clip.video->fingerprint(), "@", clip.first, ";"));
      }
    }
    if (std::ranges::count(layout.features, Kind::kPictures,
                           &LeRobotLayout::Feature::kind) > 0) {
      for (const LeRobotIndex::DataFile& file : index_.data_files) {
        VLA_RETURN_IF_ERROR(AddFooter(file.path, camera_sum_));
      }
    }
    return absl::OkStatus();
  }

  const v1::DatasetProfile& contents() const override { return contents_; }
  const std::vector<Alias>& aliases() const override { return aliases_; }
  absl::StatusOr<TextColumn> ReadTexts(const std::string& name) const override {
    return absl::NotFoundError("there is no text named " + name);
  }
  const std::vector<Episode>& episodes() const override {
    return index_.episodes;
  }
  const std::vector<std::string>& warnings() const override {
    return index_.warnings;
  }
  uint32_t CameraFingerprint() const override {
    return static_cast<uint32_t>(camera_sum_);
  }

  absl::StatusOr<std::map<std::string, Column>> ReadColumns(
      const std::vector<std::string>& names) const override {
    std::map<std::string, Column> columns;
    for (const LeRobotIndex::DataFile& entry : index_.data_files) {
      if (entry.episodes.empty()) continue;
      VLA_ASSIGN_OR_RETURN(const ParquetFile file,
                           ParquetFile::Open(entry.path));
      for (const std::string& name : names) {
        VLA_ASSIGN_OR_RETURN(const auto numbers, file.ReadNumbers(name));
        for (const size_t episode : entry.episodes) {
          VLA_RETURN_IF_ERROR(WithContext(
              CopyEpisode(numbers, episode, columns[name]),
              absl::StrCat(entry.path.string(), ": column ", name, ": episode ",
                           index_.episodes[episode].index)));
        }
      }
    }
    return columns;
  }

  std::unique_ptr<FrameReader> NewFrameReader() const override {
    return std::make_unique<LeRobotFrameReader>(index_, pictures_);
  }

 private:
  absl::Status CopyEpisode(const ParquetFile::Numbers& numbers, size_t position,
                           Column& column) const {
    const int width = numbers.width;
    if (column.width == 0) {
      const Episode& last = index_.episodes.back();
      column.width = width;
      column.values.resize((last.first_row + last.length) * width);
    }
    if (width != column.width) {
      return absl::DataLossError(
          absl::StrCat("has ", width, " values in a row, but other files have ",
                       column.width));
    }
    const Episode& episode = index_.episodes[position];
    const int64_t from = index_.rows[position].first * width;
    if (from + episode.length * width > std::ssize(numbers.values)) {
      return absl::UnavailableError("changed while it was being read");
    }
    for (int64_t i = 0; i < episode.length * width; ++i) {
      const auto value = static_cast<float>(numbers.values[from + i]);
      if (!std::isfinite(value)) {
        return absl::DataLossError(absl::StrCat(
            "element ", i % width, " of frame ", i / width,
            " is missing or not finite. Mend or remove the episode."));
      }
      column.values[episode.first_row * width + i] = value;
    }
    return absl::OkStatus();
  }

  LeRobotIndex index_;
  v1::DatasetProfile contents_;
  std::vector<Alias> aliases_;
  absl::crc32c_t camera_sum_{0};
  mutable PictureCache pictures_{kPictureCacheBytes};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Dataset>> OpenLeRobotDataset(
    const fs::path& root, const Wanted& wanted) {
  VLA_ASSIGN_OR_RETURN(LeRobotLayout layout, ReadLeRobotLayout(root));
  std::erase_if(layout.episodes, [&](const LeRobotLayout::Episode& episode) {
    return !wanted.episode(episode.index);
  });
  std::erase_if(layout.features, [&](const LeRobotLayout::Feature& feature) {
    return feature.kind != Kind::kVector && !wanted.camera(feature.name);
  });
  VLA_ASSIGN_OR_RETURN(LeRobotIndex index, IndexLeRobotFiles(layout));
  if (index.episodes.empty()) {
    return absl::FailedPreconditionError(root.string() +
                                         " lists no episode that has rows");
  }
  auto dataset = std::make_unique<LeRobotDataset>(std::move(index));
  VLA_RETURN_IF_ERROR(dataset->Survey(layout));
  return dataset;
}

}  // namespace vla
