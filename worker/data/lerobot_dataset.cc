#include "worker/data/lerobot_dataset.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/base/text.h"
#include "worker/data/lerobot_features.h"
#include "worker/data/modality.h"
#include "worker/data/parallel.h"
#include "worker/data/path_template.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

constexpr size_t kPictureCacheBytes = size_t{1} << 30;
constexpr size_t kMostOpenTables = 8;

template <typename Value>
absl::Status CheckUnchanged(const ParquetFile::Cells<Value>& cells,
                            int64_t row) {
  if (row + 1 < std::ssize(cells.starts)) return absl::OkStatus();
  return absl::UnavailableError("the file changed while it was being read");
}

// `frame` is for errors.
absl::Status CopyRow(const ParquetFile::Cells<double>& cells, int64_t row,
                     int64_t frame, std::span<float> out) {
  VLA_RETURN_IF_ERROR(CheckUnchanged(cells, row));
  const std::span<const double> values = cells[row];
  if (values.size() != out.size()) {
    return absl::DataLossError(absl::StrCat(
        "frame ", frame, " has ", Counted(std::ssize(values), "value"),
        ", but the first row has ", out.size(),
        ". Mend or leave out the episode."));
  }
  std::ranges::transform(values, out.begin(),
                         [](double x) { return static_cast<float>(x); });
  return CheckFinite(out, frame);
}

// A row's group in its file, and its place in that.
std::pair<int, int64_t> Locate(const LeRobotIndex::DataFile& file,
                               int64_t row) {
  const auto start = std::ranges::upper_bound(file.group_starts, row) - 1;
  return {static_cast<int>(start - file.group_starts.begin()), row - *start};
}

class LeRobotFrameReader final : public FrameReader {
 public:
  LeRobotFrameReader(const fs::path& root, const LeRobotIndex& index,
                     PictureCache& pictures)
      : root_(root), index_(index), pictures_(pictures) {}

  absl::StatusOr<ImageView> Read(const std::string& camera, size_t episode,
                                 int64_t frame) override {
    const auto clips = index_.frames_by_camera.find(camera);
    absl::StatusOr<ImageView> image;
    if (clips == index_.frames_by_camera.end()) {
      image = WithPictureFile<ImageView>(
          camera, index_.rows[episode], frame, [&](std::string_view bytes) {
            return picture_decoder_.DecodePicture(bytes);
          });
    } else if (const auto& clip = clips->second[episode]; clip.video) {
      image = video_readers_[camera].Read(*clip.video, clip.At(frame));
    } else {
      image = absl::DataLossError("it has no frames of " + camera);
    }
    if (image.ok()) return image;
    return WithContext(
        image.status(),
        absl::StrCat("episode ", index_.episodes[episode].index));
  }

  std::optional<ContentKey> KeyOf(const std::string& camera, size_t episode,
                                  int64_t frame) override {
    if (const auto clips = index_.frames_by_camera.find(camera);
        clips != index_.frames_by_camera.end()) {
      const LeRobotIndex::Frames& clip = clips->second[episode];
      if (clip.video == nullptr) return std::nullopt;
      return video_readers_[camera].KeyOf(*clip.video, clip.At(frame));
    }
    const absl::StatusOr<ContentKey> key = WithPictureFile<ContentKey>(
        camera, index_.rows[episode], frame,
        [](std::string_view bytes) { return DecoderKey().With(bytes); });
    return key.ok() ? std::optional(*key) : std::nullopt;
  }

  absl::Status ReadRow(const std::string& vector, size_t episode, int64_t frame,
                       std::span<float> values) override {
    const LeRobotIndex::Rows& rows = index_.rows[episode];
    const LeRobotIndex::DataFile& entry = index_.data_files[rows.file];
    const auto [group, place] = Locate(entry, rows.At(frame));
    // With a group for each row, a file's footer takes longer than a row.
    if (!tables_.contains(rows.file)) {
      if (tables_.size() == kMostOpenTables) tables_.erase(tables_.begin());
      VLA_ASSIGN_OR_RETURN(ParquetFile file, ParquetFile::Open(entry.path));
      tables_.emplace(rows.file, std::move(file));
    }
    VLA_ASSIGN_OR_RETURN(const auto cells,
                         tables_.at(rows.file).ReadNumbers(vector, group));
    return WithContext(
        CopyRow(cells, place, frame, values),
        absl::StrCat("episode ", index_.episodes[episode].index, ": ",
                     entry.path.string(), ": column ", vector));
  }

 private:
  template <typename Result>
  using FileUser = absl::FunctionRef<absl::StatusOr<Result>(std::string_view)>;

  // What `use` makes of the bytes of that row's PNG or JPEG file.
  template <typename Result>
  absl::StatusOr<Result> WithPictureFile(const std::string& camera,
                                         const LeRobotIndex::Rows& rows,
                                         int64_t frame, FileUser<Result> use) {
    const LeRobotIndex::DataFile& file = index_.data_files[rows.file];
    const int64_t row = rows.At(frame);
    const auto [number, place] = Locate(file, row);
    VLA_ASSIGN_OR_RETURN(const PictureCache::Group group,
                         pictures_.Get(file.path, camera, number));
    const ParquetFile::Picture& cell = group->at(place);
    return WithContext(
        cell.is_path ? WithLooseFile<Result>(cell.content, use)
                     : use(cell.content),
        absl::StrCat(file.path.string(), ": ", camera, ", row ", row));
  }

  template <typename Result>
  absl::StatusOr<Result> WithLooseFile(std::string_view path,
                                       FileUser<Result> use) {
    // A recorder leaves the absolute path that the file had on its machine.
    if (const size_t folder = path.rfind("/images/");
        path.starts_with('/') && folder != std::string_view::npos)
      path.remove_prefix(folder + 1);
    VLA_RETURN_IF_ERROR(CheckInside(path));
    VLA_ASSIGN_OR_RETURN(const std::string bytes,
                         ReadFile(root_ / path, kMaxPictureBytes));
    return WithContext(use(bytes), path);
  }

  const fs::path& root_;
  const LeRobotIndex& index_;
  PictureCache& pictures_;
  std::map<std::string, VideoReader> video_readers_;
  Decoder picture_decoder_;
  // By position in the data files.
  std::map<size_t, ParquetFile> tables_;
};

// The footer of a Parquet file has the size of every column in every group.
absl::Status AddFooter(const fs::path& path, absl::crc32c_t& sum) {
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path));
  std::string tail(std::min<int64_t>(file.size(), 16 << 10), '\0');
  VLA_RETURN_IF_ERROR(file.Read(file.size() - std::ssize(tail), tail));
  sum = absl::ExtendCrc32c(sum, absl::StrCat(file.size(), tail));
  return absl::OkStatus();
}

}  // namespace

LeRobotDataset::LeRobotDataset(LeRobotLayout layout, Findings findings,
                               const Wanted& wanted)
    : layout_(std::move(layout)),
      findings_(std::move(findings)),
      index_(IndexLeRobotFiles(layout_, findings_)),
      tasks_(layout_),
      instructions_(FindInstructions(layout_, index_, tasks_, findings_)),
      pictures_(kPictureCacheBytes) {
  if (!index_.episodes.empty()) {
    LeRobotFrameReader frames(layout_.root, index_, pictures_);
    contents_ = SurveyFeatures(layout_, index_, wanted, frames, findings_);
    if (!instructions_.column.texts.empty()) {
      v1::Feature& task = *contents_.add_features();
      task.set_name(kTask);
      task.mutable_text();
    }
    aliases_ = ReadModality(layout_.root / "meta" / "modality.json", wanted,
                            contents_, findings_);
    findings_.Fail(SumCameras());
  } else if (findings_.errors().empty()) {
    findings_.Fail(absl::FailedPreconditionError(
        layout_.root.string() + " has no episode that has rows"));
  }
  warnings_ = findings_.Warnings();
}

absl::StatusOr<std::unique_ptr<LeRobotDataset>> LeRobotDataset::OpenAsItIs(
    const fs::path& root, const Wanted& wanted) {
  Findings findings;
  VLA_ASSIGN_OR_RETURN(LeRobotLayout layout,
                       ReadLeRobotLayout(root, wanted, findings));
  return std::unique_ptr<LeRobotDataset>(
      new LeRobotDataset(std::move(layout), std::move(findings), wanted));
}

absl::Status LeRobotDataset::SumCameras() {
  for (const auto& [camera, clips] : index_.frames_by_camera) {
    for (const LeRobotIndex::Frames& clip : clips) {
      if (clip.video == nullptr) continue;
      camera_sum_ = absl::ExtendCrc32c(
          camera_sum_,
          absl::StrCat(clip.video->fingerprint(), "@", clip.first, ";"));
    }
  }
  if (std::ranges::any_of(
          contents_.features(), [&](const v1::Feature& feature) {
            return feature.has_camera() &&
                   !index_.frames_by_camera.contains(feature.name());
          })) {
    for (const LeRobotIndex::DataFile& file : index_.data_files)
      VLA_RETURN_IF_ERROR(AddFooter(file.path, camera_sum_));
  }
  return absl::OkStatus();
}

std::map<std::string, LeRobotDataset::Salvage> LeRobotDataset::SalvageColumns(
    const std::vector<std::string>& names) const {
  std::map<std::string, Salvage> salvages;
  // By episode. An error of a whole file stands at each of its episodes.
  std::map<std::string, std::vector<absl::Status>> errors;
  for (const std::string& name : names) {
    Column& column = salvages[name].column;
    column.width = FindFeature(contents_, name)->vector().width();
    column.values.resize(CountRows(episodes()) * column.width);
    errors[name].resize(episodes().size());
  }
  ParallelFor(names.empty() ? 0 : index_.data_files.size(), [&](size_t i) {
    const LeRobotIndex::DataFile& entry = index_.data_files[i];
    const absl::StatusOr<ParquetFile> file = ParquetFile::Open(entry.path);
    for (auto& [name, salvage] : salvages)
      CopyNumbers(entry, file, name, salvage.column, errors.at(name));
  });
  for (auto& [name, salvage] : salvages) {
    const std::vector<absl::Status>& own = errors[name];
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i].ok()) salvage.whole.push_back(episodes()[i]);
      if (i == 0 || own[i] != own[i - 1]) salvage.errors.Fail(own[i]);
    }
  }
  return salvages;
}

void LeRobotDataset::CopyNumbers(const LeRobotIndex::DataFile& entry,
                                 const absl::StatusOr<ParquetFile>& file,
                                 const std::string& name, Column& column,
                                 std::vector<absl::Status>& errors) const {
  const auto cells = file.ok() ? file->ReadNumbers(name) : file.status();
  if (!cells.ok()) {
    const absl::Status error =
        WithContext(cells.status(), index_.EpisodesIn(entry));
    for (const size_t episode : entry.episodes) errors[episode] = error;
    return;
  }
  for (const size_t episode : entry.episodes) {
    const absl::Status status = CopyEpisode(*cells, episode, column);
    if (status.ok()) continue;
    errors[episode] = WithContext(
        status, absl::StrCat(entry.path.string(), ": column ", name,
                             ": episode ", episodes()[episode].index));
  }
}

absl::Status LeRobotDataset::CopyEpisode(
    const ParquetFile::Cells<double>& cells, size_t position,
    Column& column) const {
  const Episode& episode = index_.episodes[position];
  for (int64_t frame = 0; frame < episode.length; ++frame) {
    VLA_RETURN_IF_ERROR(
        CopyRow(cells, index_.rows[position].At(frame), frame,
                std::span(column.values)
                    .subspan((episode.first_row + frame) * column.width,
                             column.width)));
  }
  return absl::OkStatus();
}

absl::StatusOr<TextColumn> LeRobotDataset::ReadTexts(
    const std::string& name) const {
  if (const v1::Feature* feature = FindFeature(contents_, name);
      !feature || !feature->has_text())
    return absl::NotFoundError("there is no text named " + name);
  if (name == kTask) {
    VLA_RETURN_IF_ERROR(instructions_.errors.Verdict());
    return instructions_.column;
  }
  TextColumnBuilder builder(CountRows(episodes()));
  for (const LeRobotIndex::DataFile& file : index_.data_files) {
    if (const absl::Status status = CopyTexts(file, name, builder);
        !status.ok())
      return WithContext(status, index_.EpisodesIn(file));
  }
  return std::move(builder).Finish();
}

absl::Status LeRobotDataset::CopyTexts(const LeRobotIndex::DataFile& entry,
                                       const std::string& name,
                                       TextColumnBuilder& builder) const {
  VLA_ASSIGN_OR_RETURN(const ParquetFile file, ParquetFile::Open(entry.path));
  ParquetFile::Cells<std::string> cells;
  // An annotation holds numbers of tasks.
  VLA_ASSIGN_OR_RETURN(const auto numbers, file.ReadScalars(name));
  if (numbers.empty()) {
    VLA_ASSIGN_OR_RETURN(cells, file.ReadTexts(name));
  } else if (!tasks_.damage().empty()) {
    return tasks_.damage()[0];
  }
  for (const size_t position : entry.episodes) {
    const Episode& episode = index_.episodes[position];
    for (int64_t frame = 0; frame < episode.length; ++frame) {
      const int64_t row = index_.rows[position].At(frame);
      if (row >= std::ssize(numbers)) {
        VLA_RETURN_IF_ERROR(CheckUnchanged(cells, row));
        builder.Set(episode.first_row + frame, 1,
                    cells[row].empty() ? "" : cells[row][0]);
        continue;
      }
      const auto task = tasks_.texts().find(std::llround(numbers[row]));
      if (task == tasks_.texts().end() ||
          static_cast<double>(task->first) != numbers[row]) {
        return absl::DataLossError(
            absl::StrCat(entry.path.string(), ": column ", name, ": row ", row,
                         " has task ", numbers[row], ", which ",
                         tasks_.path().string(), " lacks; mend one of them"));
      }
      builder.Set(episode.first_row + frame, 1, task->second);
    }
  }
  return absl::OkStatus();
}

std::unique_ptr<FrameReader> LeRobotDataset::NewFrameReader() const {
  return std::make_unique<LeRobotFrameReader>(layout_.root, index_, pictures_);
}

const std::vector<LeRobotIndex::Frames>* ClipsOf(const Dataset& dataset,
                                                 const std::string& camera) {
  const LeRobotDataset* lerobot = AsLeRobot(dataset);
  if (lerobot == nullptr) return nullptr;
  const auto& filmed = lerobot->index().frames_by_camera;
  return filmed.contains(camera) ? &filmed.at(camera) : nullptr;
}

}  // namespace vla
