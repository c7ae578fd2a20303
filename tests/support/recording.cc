#include "tests/support/recording.h"

#include <memory>

#include "absl/strings/str_format.h"
#include "arrow/array.h"
#include "arrow/array/builder_binary.h"
#include "arrow/io/file.h"
#include "arrow/json/from_string.h"
#include "arrow/table.h"
#include "parquet/arrow/writer.h"
#include "tests/support/pictures.h"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

using Rows = std::vector<Record>;

constexpr int kEpisodesPerVideo = 2;

void Arrow(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

std::shared_ptr<arrow::DataType> TypeOf(const std::string& column,
                                        const Record& value) {
  if (value.is_array()) return arrow::list(TypeOf(column, value.at(0)));
  if (value.is_object()) {
    return arrow::struct_({arrow::field("bytes", arrow::binary()),
                           arrow::field("path", arrow::utf8())});
  }
  if (value.is_string()) return arrow::utf8();
  if (column == "action" || column == "timestamp") return arrow::float32();
  return value.is_number_float() || column == "observation.state"
             ? arrow::float64()
             : arrow::int64();
}

std::shared_ptr<arrow::Array> ArrayOf(const std::string& column,
                                      const Rows& rows) {
  Record values;
  for (const Record& row : rows) values.push_back(ValueAt(row, column));
  if (!values[0].is_binary()) {
    return *arrow::json::ArrayFromJSONString(TypeOf(column, values[0]),
                                             values.dump());
  }
  arrow::BinaryBuilder files;
  for (const Record& value : values) {
    const auto& bytes = value.get_binary();
    Arrow(files.Append(std::string(bytes.begin(), bytes.end())));
  }
  return *arrow::StructArray::Make({*files.Finish()},
                                   std::vector<std::string>{"bytes"});
}

void WriteLines(const fs::path& path, const Rows& rows) {
  std::string text;
  for (const Record& row : rows) text += row.dump() + "\n";
  Write(path, text);
}

void AddEpisode(const Recording& recording, int episode, Rows& rows) {
  for (int frame = 0; frame < recording.lengths[episode]; ++frame) {
    Record row = {
        {"observation.state", {episode, frame}},
        {"action", {episode, frame, recording.gripper(episode, frame)}},
        {"timestamp", frame * (1.0 / kFps + recording.drift)},
        {"frame_index", recording.first_frame_index + frame},
        {"episode_index", episode}};
    if (!recording.tasks.empty())
      row["task_index"] = episode % recording.tasks.size();
    for (const auto& [camera, encoder] : recording.cameras) {
      if (encoder != "png") continue;
      const std::string file =
          EncodePicture(encoder, recording.stamp(episode, frame));
      row[camera] = Record::binary({file.begin(), file.end()});
    }
    if (recording.edit_row) recording.edit_row(episode, frame, row);
    rows.push_back(row);
  }
}

void AddStamps(const Recording& recording, int episode,
               std::vector<int>& stamps) {
  for (int frame = 0;
       frame < recording.lengths[episode] + recording.extra_frames; ++frame) {
    stamps.push_back(recording.stamp(episode, frame));
  }
}

void WriteRows(const fs::path& path, const Recording& recording, Rows rows) {
  if (recording.edit_file) recording.edit_file(rows);
  WriteTable(path, rows);
}

void WriteVideos(const fs::path& root, const Recording& recording,
                 const std::string& name, const std::vector<int>& stamps) {
  for (const auto& [camera, encoder] : recording.cameras) {
    if (encoder != "png")
      WriteVideo(root / "videos" / camera / (name + ".mp4"), encoder, stamps);
  }
}

void WriteVersion2(const fs::path& root, const Recording& recording,
                   Record& info) {
  info["data_path"] =
      "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet";
  info["video_path"] = "videos/{video_key}/{episode_index}.mp4";
  for (int episode = 0; episode < std::ssize(recording.lengths); ++episode) {
    Rows rows;
    AddEpisode(recording, episode, rows);
    WriteRows(root / absl::StrFormat("data/chunk-%03d/episode_%06d.parquet",
                                     episode / 2, episode),
              recording, rows);
    std::vector<int> stamps;
    AddStamps(recording, episode, stamps);
    WriteVideos(root, recording, absl::StrCat(episode), stamps);
  }
}

void WriteVersion3(const fs::path& root, const Recording& recording,
                   Record& info, Rows& list) {
  info["data_path"] =
      "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet";
  info["video_path"] = "videos/{video_key}/{chunk_index}-{file_index}.mp4";
  Rows rows;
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
    Record& entry = list[episode];
    entry["data/chunk_index"] = 0;
    entry["data/file_index"] = 0;
    for (const auto& [camera, encoder] : recording.cameras) {
      entry["videos/" + camera + "/chunk_index"] = 0;
      entry["videos/" + camera + "/file_index"] = file;
      entry["videos/" + camera + "/from_timestamp"] = from;
      entry["videos/" + camera + "/to_timestamp"] = seconds();
    }
  }
  WriteRows(root / "data/chunk-000/file-000.parquet", recording, rows);
  for (const auto& [file, stamps] : stamps_by_file)
    WriteVideos(root, recording, absl::StrCat("0-", file), stamps);
}

}  // namespace

void WriteTable(const fs::path& path, const Rows& rows) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [column, value] : rows.at(0).items()) {
    arrays.push_back(ArrayOf(column, rows));
    fields.push_back(arrow::field(column, arrays.back()->type()));
  }
  fs::create_directories(path.parent_path());
  const auto file = *arrow::io::FileOutputStream::Open(path);
  Arrow(parquet::arrow::WriteTable(
      *arrow::Table::Make(arrow::schema(fields), arrays),
      arrow::default_memory_pool(), file, /*chunk_size=*/4));
  Arrow(file->Close());
}

fs::path WriteRecording(const fs::path& root, const Recording& recording) {
  Record info = {{"codebase_version", recording.version},
                 {"fps", kFps},
                 {"chunks_size", 2}};
  info["features"]["observation.state"]["dtype"] = "float64";
  for (const char* name : {"action", "timestamp"})
    info["features"][name]["dtype"] = "float32";
  for (const auto& [camera, encoder] : recording.cameras)
    info["features"][camera]["dtype"] = encoder == "png" ? "image" : "video";

  Rows tasks;
  for (const std::string& task : recording.tasks)
    tasks.push_back({{"task_index", tasks.size()}, {"task", task}});
  Rows list;
  for (const int length : recording.lengths) {
    Record entry = {{"episode_index", list.size()}, {"length", length}};
    if (!tasks.empty())
      entry["tasks"].push_back(recording.tasks[list.size() % tasks.size()]);
    list.push_back(entry);
  }
  const bool shared = recording.version == "v3.0";
  if (shared) {
    WriteVersion3(root, recording, info, list);
  } else {
    WriteVersion2(root, recording, info);
  }
  for (int i = 0; recording.edit_entry && i < std::ssize(list); ++i)
    recording.edit_entry(i, list[i]);
  if (recording.edit_info) recording.edit_info(info);

  const auto write = shared ? WriteTable : WriteLines;
  write(root / (shared ? "meta/episodes/chunk-000/file-000.parquet"
                       : "meta/episodes.jsonl"),
        list);
  if (!tasks.empty())
    write(root / (shared ? "meta/tasks.parquet" : "meta/tasks.jsonl"), tasks);
  Write(root / "meta/info.json", info.dump(2));
  return root;
}

}  // namespace vla::test
