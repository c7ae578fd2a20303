#include "worker/data/lerobot_features.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace vla {
namespace {

using Declared = LeRobotInfo::Feature;
using Kind = ParquetFile::Field::Kind;

constexpr std::array<std::string_view, 7> kBookkeeping = {
    "episode_index", "frame_index", "index",    "__index_level_0__",
    "task",          "task_index",  "timestamp"};

// An encoder's name, or an MP4 tag, stands for its codec.
bool NamesCodec(const std::string& declared, const std::string& codec) {
  constexpr std::array<std::array<std::string_view, 2>, 7> kOtherNames = {{
      {"av1", "av01"},
      {"av1", "dav1d"},
      {"h264", "264"},
      {"h264", "avc"},
      {"hevc", "265"},
      {"hevc", "hvc"},
      {"mpeg4", "mp4v"},
  }};
  return absl::StrContains(declared, codec) ||
         std::ranges::any_of(kOtherNames, [&](const auto& names) {
           return names[0] == codec && absl::StrContains(declared, names[1]);
         });
}

class Surveyor {
 public:
  Surveyor(const LeRobotIndex& index, const Wanted& wanted,
           FrameReader& pictures, Findings& findings)
      : index_(index),
        wanted_(wanted),
        pictures_(pictures),
        findings_(findings) {
    contents_.set_fps(index.fps);
  }

  v1::DatasetProfile Run(const LeRobotInfo& info) && {
    std::map<std::string, const LeRobotIndex::Column*> unseen;
    for (const LeRobotIndex::Column& column : index_.columns)
      unseen[column.field.name] = &column;
    for (const Declared& feature : info.features) {
      const auto column = unseen.extract(feature.name);
      if (std::ranges::count(kBookkeeping, feature.name) == 0)
        AddDeclared(feature, column ? column.mapped() : nullptr);
    }
    for (const LeRobotIndex::Column& column : index_.columns) {
      if (unseen.contains(column.field.name) &&
          std::ranges::count(kBookkeeping, column.field.name) == 0)
        AddUndeclared(column);
    }
    return std::move(contents_);
  }

 private:
  void AddDeclared(const Declared& feature,
                   const LeRobotIndex::Column* column) {
    const std::string& name = feature.name;
    if (feature.IsCamera() && !wanted_.camera(name)) return;
    if (feature.IsCamera() && feature.depth) {
      findings_.Warn(
          "depth", name,
          "the camera " + name +
              " records depth, which no model reads; leaving it out");
    } else if (index_.frames_by_camera.contains(name)) {
      AddVideo(feature);
    } else if (column == nullptr) {
      findings_.Warn(
          feature.IsCamera() ? "no camera" : "no column", name,
          absl::StrCat(feature.IsCamera() ? "the camera " : "the column ", name,
                       " is declared, but no file has it; leaving it out"));
    } else if (feature.IsCamera() && column->field.kind == Kind::kTexts) {
      AddPictures(feature, *column);
    } else {
      AddColumn(feature, *column);
    }
  }

  void AddUndeclared(const LeRobotIndex::Column& column) {
    const std::string& name = column.field.name;
    // Bytes may be anything.
    if (column.field.kind == Kind::kPictures &&
        (!wanted_.camera(name) ||
         !pictures_.Read(name, column.episode, 0).ok()))
      return;
    const int before = contents_.features_size();
    AddColumn({name}, column);
    if (contents_.features_size() == before) return;
    findings_.Warn(
        "undeclared", name,
        "the column " + name + " is not in meta/info.json; going by the files");
  }

  void AddColumn(const Declared& feature, const LeRobotIndex::Column& column) {
    if (column.field.kind == Kind::kNumbers) {
      AddVector(feature, column);
    } else if (column.field.kind == Kind::kTexts && !column.field.is_list) {
      Add(feature.name).mutable_text();
    } else if (column.field.kind == Kind::kPictures) {
      if (wanted_.camera(feature.name)) AddPictures(feature, column);
    } else if (!feature.shape.empty() && feature.type != "language") {
      findings_.Warn("unread", feature.name,
                     absl::StrCat("the column ", feature.name, " holds ",
                                  column.field.is_list ? "lists of " : "",
                                  column.field.type,
                                  ", which no model reads; leaving it out"));
    }
  }

  void AddVector(const Declared& feature, const LeRobotIndex::Column& column) {
    double declared = 1;
    for (const int64_t size : feature.shape)
      declared *= static_cast<double>(size);
    const LeRobotIndex::Rows& rows = index_.rows[column.episode];
    const auto file = ParquetFile::Open(index_.data_files[rows.file].path);
    int64_t width =
        file.ok() ? file->ReadWidth(feature.name, rows.first).value_or(0) : 0;
    // The damage is an error only if the column is read.
    if (width == 0) width = std::llround(std::clamp(declared, 1.0, 0x1p20));
    v1::Feature::Vector& vector = *Add(feature.name).mutable_vector();
    vector.set_width(static_cast<int>(width));
    if (std::ssize(feature.element_names) == width) {
      vector.mutable_names()->Add(feature.element_names.begin(),
                                  feature.element_names.end());
    }
    if (!feature.shape.empty() && declared != static_cast<double>(width))
      WarnOfShape(feature, absl::StrCat(width, " values in a row"));
    WarnOfType(feature, column.field.type);
  }

  void AddPictures(const Declared& feature,
                   const LeRobotIndex::Column& column) {
    const absl::StatusOr<ImageView> first =
        pictures_.Read(feature.name, column.episode, 0);
    findings_.Fail(first.status());
    if (first.ok()) AddCamera(feature, first->height, first->width);
    WarnOfType(feature, "image");
    for (size_t i = 0; i < column.in_file.size(); ++i) {
      if (column.in_file[i]) continue;
      const LeRobotIndex::DataFile& file = index_.data_files[i];
      findings_.Fail(absl::DataLossError(absl::StrCat(
          index_.EpisodesIn(file), ": ", file.path.string(),
          " lacks the camera ", feature.name,
          ", which other files have; leave out one or the other")));
    }
  }

  void AddVideo(const Declared& feature) {
    const auto& clips = index_.frames_by_camera.at(feature.name);
    const Video* first = nullptr;
    for (size_t i = 0; i < clips.size(); ++i) {
      const Video* video = clips[i].video;
      if (video == nullptr) continue;
      if (first == nullptr) first = video;
      if (!feature.codec.empty() &&
          !NamesCodec(feature.codec, video->codec())) {
        WarnOf("codec", feature,
               absl::StrCat(feature.codec, ", but is ", video->codec()));
      }
      if (video->height() == first->height() &&
          video->width() == first->width())
        continue;
      const int64_t episode = index_.episodes[i].index;
      const std::string facts = absl::StrFormat(
          "episode %d: %s is %dx%d, but %s is %dx%d; set data.image_size",
          episode, video->path().string(), video->width(), video->height(),
          first->path().string(), first->width(), first->height());
      if (wanted_.one_size) {
        findings_.Fail(absl::FailedPreconditionError(facts));
      } else {
        findings_.Warn("size of " + feature.name, episode, facts);
      }
    }
    if (first) AddCamera(feature, first->height(), first->width());
    WarnOfType(feature, "video");
  }

  void AddCamera(const Declared& feature, int height, int width) {
    v1::Feature::Camera& camera = *Add(feature.name).mutable_camera();
    camera.set_height(height);
    camera.set_width(width);
    // The channels come first or last.
    if (!feature.shape.empty() &&
        std::ranges::search(feature.shape, std::array{height, width}).empty())
      WarnOfShape(feature,
                  absl::StrCat("height ", height, " and width ", width));
  }

  v1::Feature& Add(const std::string& name) {
    v1::Feature& feature = *contents_.add_features();
    feature.set_name(name);
    return feature;
  }

  void WarnOfShape(const Declared& feature, std::string_view found) {
    WarnOf("shape of " + feature.name, feature,
           absl::StrCat("[", absl::StrJoin(feature.shape, ", "), "], but has ",
                        found));
  }

  void WarnOfType(const Declared& feature, const std::string& found) {
    if (!feature.type.empty() && feature.type != found)
      WarnOf("type", feature, absl::StrCat(feature.type, ", but is ", found));
  }

  void WarnOf(const std::string& kind, const Declared& feature,
              std::string_view facts) {
    findings_.Warn(kind, feature.name,
                   absl::StrCat(feature.name, " is declared as ", facts,
                                "; going by the files"));
  }

  const LeRobotIndex& index_;
  const Wanted& wanted_;
  FrameReader& pictures_;
  Findings& findings_;
  v1::DatasetProfile contents_;
};

}  // namespace

v1::DatasetProfile SurveyFeatures(const LeRobotLayout& layout,
                                  const LeRobotIndex& index,
                                  const Wanted& wanted, FrameReader& pictures,
                                  Findings& findings) {
  return Surveyor(index, wanted, pictures, findings).Run(layout.info);
}

}  // namespace vla
