#include "tests/support/recording.h"

#include <memory>

#include "absl/strings/str_format.h"
#include "arrow/array.h"
#include "arrow/array/builder_binary.h"
#include "arrow/io/file.h"
#include "arrow/json/from_string.h"
#include "arrow/table.h"
#include "nlohmann/json.hpp"
#include "parquet/arrow/writer.h"
#include "tests/support/pictures.h"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kEpisodesPerVideo = 2;

void Arrow(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Collects rows, and writes them as a Parquet file of several row groups.
class Rows {
 public:
  void Add(const std::string& column,
           const std::shared_ptr<arrow::DataType>& type, const Json& value) {
    types_[column] = type;
    values_[column].push_back(value);
  }
  void AddPicture(const std::string& column, const std::string& file) {
    Arrow(pictures_[column].Append(file));
  }

  void WriteTo(const fs::path& path) {
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const auto& [name, type] : types_) {
      arrays.push_back(
          *arrow::json::ArrayFromJSONString(type, values_[name].dump()));
      fields.push_back(arrow::field(name, type));
    }
    for (auto& [name, builder] : pictures_) {
      arrays.push_back(*arrow::StructArray::Make(
          {*builder.Finish()}, std::vector<std::string>{"bytes"}));
      fields.push_back(arrow::field(name, arrays.back()->type()));
    }
    fs::create_directories(path.parent_path());
    const auto file = *arrow::io::FileOutputStream::Open(path);
    Arrow(parquet::arrow::WriteTable(
        *arrow::Table::Make(arrow::schema(fields), arrays),
        arrow::default_memory_pool(), file,
        /*chunk_size=*/4));
    Arrow(file->Close());
    *this = {};
  }

 private:
  std::map<std::string, std::shared_ptr<arrow::DataType>> types_;
  Json values_;
  std::map<std::string, arrow::BinaryBuilder> pictures_;
};

void AddEpisode(const Recording& recording, int episode, Rows& rows) {
  for (int frame = 0; frame < recording.lengths[episode]; ++frame) {
    rows.Add("observation.state", arrow::list(arrow::float64()),
             {episode, frame});
    rows.Add("action", arrow::list(arrow::float32()),
             {episode, frame, recording.gripper(episode, frame)});
    rows.Add("timestamp", arrow::float32(),
             frame * (1.0 / kFps + recording.drift));
    rows.Add("frame_index", arrow::int64(),
             recording.first_frame_index + frame);
    rows.Add("episode_index", arrow::int64(), episode);
    for (const auto& [camera, encoder] : recording.cameras) {
      if (encoder == "png")
        rows.AddPicture(camera, EncodePicture(encoder, Stamp(episode, frame)));
    }
  }
}

void AddStamps(const Recording& recording, int episode,
               std::vector<int>& stamps) {
  for (int frame = 0;
       frame < recording.lengths[episode] + recording.extra_frames; ++frame) {
    stamps.push_back(Stamp(episode, frame));
  }
}

void WriteVersion2(const fs::path& root, const Recording& recording,
                   Json& info) {
  info["data_path"] =
      "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet";
  info["video_path"] = "videos/{video_key}/{episode_index}.mp4";
  std::string list;
  for (int episode = 0; episode < std::ssize(recording.lengths); ++episode) {
    Rows rows;
    AddEpisode(recording, episode, rows);
    rows.WriteTo(root / absl::StrFormat("data/chunk-%03d/episode_%06d.parquet",
                                        episode / 2, episode));
    std::vector<int> stamps;
    AddStamps(recording, episode, stamps);
    for (const auto& [camera, encoder] : recording.cameras) {
      if (encoder == "png") continue;
      WriteVideo(root / "videos" / camera / absl::StrCat(episode, ".mp4"),
                 encoder, stamps);
    }
    list +=
        Json{{"episode_index", episode}, {"length", recording.lengths[episode]}}
            .dump();
    list += "\n";
  }
  Write(root / "meta/episodes.jsonl", list);
}

void WriteVersion3(const fs::path& root, const Recording& recording,
                   Json& info) {
  info["data_path"] =
      "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet";
  info["video_path"] = "videos/{video_key}/{chunk_index}-{file_index}.mp4";
  Rows rows;
  Rows list;
  std::map<int, std::vector<int>> stamps_by_file;
  for (int episode = 0; episode < std::ssize(recording.lengths); ++episode) {
    AddEpisode(recording, episode, rows);
    const int file = episode / kEpisodesPerVideo;
    std::vector<int>& stamps = stamps_by_file[file];
    const auto seconds = [&] {
      return static_cast<double>(stamps.size()) / kFps + recording.clip_error;
    };
    const double from = seconds();
    AddStamps(recording, episode, stamps);
    list.Add("episode_index", arrow::int64(), episode);
    list.Add("length", arrow::int64(), recording.lengths[episode]);
    list.Add("data/chunk_index", arrow::int64(), 0);
    list.Add("data/file_index", arrow::int64(), 0);
    for (const auto& [camera, encoder] : recording.cameras) {
      list.Add("videos/" + camera + "/chunk_index", arrow::int64(), 0);
      list.Add("videos/" + camera + "/file_index", arrow::int64(), file);
      list.Add("videos/" + camera + "/from_timestamp", arrow::float64(), from);
      list.Add("videos/" + camera + "/to_timestamp", arrow::float64(),
               seconds());
    }
  }
  rows.WriteTo(root / "data/chunk-000/file-000.parquet");
  list.WriteTo(root / "meta/episodes/chunk-000/file-000.parquet");
  for (const auto& [camera, encoder] : recording.cameras) {
    for (const auto& [file, stamps] : stamps_by_file) {
      if (encoder == "png") continue;
      WriteVideo(root / "videos" / camera / absl::StrCat("0-", file, ".mp4"),
                 encoder, stamps);
    }
  }
}

}  // namespace

fs::path WriteRecording(const fs::path& root, const Recording& recording) {
  Json info = {{"codebase_version", recording.version},
               {"fps", kFps},
               {"chunks_size", 2}};
  for (const char* name : {"observation.state", "action", "timestamp"}) {
    info["features"][name]["dtype"] = "float32";
  }
  for (const auto& [camera, encoder] : recording.cameras) {
    info["features"][camera]["dtype"] = encoder == "png" ? "image" : "video";
  }
  (recording.version == "v3.0" ? WriteVersion3 : WriteVersion2)(root, recording,
                                                                info);
  Write(root / "meta/info.json", info.dump(2));
  return root;
}

}  // namespace vla::test
