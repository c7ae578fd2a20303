#include "worker/data/lerobot_writer.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "arrow/array.h"
#include "arrow/io/memory.h"
#include "arrow/json/from_string.h"
#include "arrow/table.h"
#include "arrow/util/key_value_metadata.h"
#include "nlohmann/json.hpp"
#include "parquet/arrow/writer.h"
#include "worker/data/statistics.h"

namespace vla {
namespace {

using Json = nlohmann::ordered_json;

constexpr char kFirstFile[] = "chunk-000/file-000";
// Of each picture, for the statistics.
constexpr int kSampledPixels = 61;

fs::path FileIn(const fs::path& folder, std::string_view ending) {
  return folder / absl::StrCat(kFirstFile, ending);
}

// A Parquet file in the making.
class Columns {
 public:
  // Without a `type`, the value gives it.
  void Append(const std::string& name, const Json& value,
              const std::shared_ptr<arrow::DataType>& type = nullptr) {
    if (!values_.contains(name))
      fields_.push_back(arrow::field(name, type ? type : TypeOf(value)));
    values_[name].push_back(value);
  }

  absl::Status Write(const fs::path& path, const Json& pandas = {}) const {
    const arrow::Result<std::string> bytes = Serialize(pandas);
    if (!bytes.ok())
      return absl::InternalError(
          absl::StrCat(path.string(), ": ", bytes.status().ToString()));
    VLA_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
    return WriteFileAtomically(path, *bytes);
  }

 private:
  static std::shared_ptr<arrow::DataType> TypeOf(const Json& value) {
    if (value.is_array()) return arrow::list(TypeOf(value.front()));
    if (value.is_string()) return arrow::utf8();
    return value.is_number_float() ? arrow::float64() : arrow::int64();
  }

  arrow::Result<std::string> Serialize(const Json& pandas) const {
    arrow::ArrayVector arrays;
    for (const auto& field : fields_) {
      ARROW_ASSIGN_OR_RAISE(
          arrays.emplace_back(),
          arrow::json::ArrayFromJSONString(field->type(),
                                           values_.at(field->name()).dump()));
    }
    const auto metadata = pandas.is_null() ? nullptr
                                           : arrow::key_value_metadata(
                                                 {"pandas"}, {pandas.dump()});
    ARROW_ASSIGN_OR_RAISE(const auto sink,
                          arrow::io::BufferOutputStream::Create());
    ARROW_RETURN_NOT_OK(parquet::arrow::WriteTable(
        *arrow::Table::Make(arrow::schema(fields_, metadata), arrays),
        arrow::default_memory_pool(), sink,
        parquet::DEFAULT_MAX_ROW_GROUP_LENGTH,
        parquet::default_writer_properties(),
        parquet::ArrowWriterProperties::Builder().store_schema()->build()));
    ARROW_ASSIGN_OR_RAISE(const auto buffer, sink->Finish());
    return buffer->ToString();
  }

  arrow::FieldVector fields_;
  std::map<std::string, Json> values_;
};

Json Statistics(const v1::Feature& feature, const Column& column,
                Episode rows) {
  const int64_t count = rows.length;
  if (feature.has_camera()) {
    rows.first_row *= kSampledPixels;
    rows.length *= kSampledPixels;
  }
  const v1::Feature::Statistics measured = Measure(column, {&rows, 1});
  const auto list = [&](const auto& numbers) {
    Json entries = Json::array();
    for (const double number : numbers) {
      // A camera's have the shape [3, 1, 1].
      entries.push_back(feature.has_camera()
                            ? Json::array({Json::array({number})})
                            : Json(number));
    }
    return entries;
  };
  return {{"min", list(measured.min())},   {"max", list(measured.max())},
          {"mean", list(measured.mean())}, {"std", list(measured.std())},
          {"q01", list(measured.q01())},   {"q99", list(measured.q99())},
          {"count", Json::array({count})}};
}

Json Declaration(const v1::Feature& feature, int fps) {
  if (feature.has_vector()) {
    const auto& names = feature.vector().names();
    return {{"dtype", "float32"},
            {"shape", Json::array({feature.vector().width()})},
            {"names", std::vector<std::string>(names.begin(), names.end())}};
  }
  const v1::Feature::Camera& camera = feature.camera();
  return {{"dtype", "video"},
          {"shape", {camera.height(), camera.width(), 3}},
          {"names", {"height", "width", "channels"}},
          {"info",
           {{"video.height", camera.height()},
            {"video.width", camera.width()},
            {"video.codec", "h264"},
            {"video.pix_fmt", "yuv420p"},
            {"video.is_depth_map", false},
            {"video.fps", fps},
            {"video.channels", 3},
            {"has_audio", false}}}};
}

}  // namespace

absl::StatusOr<LeRobotWriter> LeRobotWriter::Create(
    fs::path root, std::string robot, v1::DatasetProfile contents) {
  LeRobotWriter writer;
  for (const v1::Feature& feature : contents.features()) {
    writer.columns_[feature.name()].width =
        feature.has_camera() ? 3 : feature.vector().width();
    if (!feature.has_camera()) continue;
    VLA_ASSIGN_OR_RETURN(
        VideoWriter video,
        VideoWriter::Create(
            FileIn(root / "videos" / feature.name(), ".mp4"),
            {feature.camera().height(), feature.camera().width(),
             static_cast<int>(contents.fps()), /*frames_per_key_frame=*/2}));
    writer.videos_.emplace(feature.name(), std::move(video));
  }
  writer.root_ = std::move(root);
  writer.robot_ = std::move(robot);
  writer.contents_ = std::move(contents);
  return writer;
}

void LeRobotWriter::BeginEpisode(const std::string& task) {
  episodes_.push_back({std::ssize(episodes_), rows_, 0});
  task_of_episode_.push_back(std::ranges::find(tasks_, task) - tasks_.begin());
  if (task_of_episode_.back() == std::ssize(tasks_)) tasks_.push_back(task);
}

absl::Status LeRobotWriter::Add(const Frame& frame) {
  for (const auto& [name, vector] : frame.vectors) {
    std::ranges::copy(vector, std::back_inserter(columns_.at(name).values));
  }
  for (const auto& [name, rgb] : frame.pictures) {
    VLA_RETURN_IF_ERROR(videos_.at(name).Add(rgb));
    const size_t pixels = rgb.size() / 3;
    for (int i = 0; i < kSampledPixels; ++i) {
      const size_t pixel = (i * pixels / kSampledPixels + rows_) % pixels;
      for (int channel = 0; channel < 3; ++channel) {
        columns_.at(name).values.push_back(
            static_cast<float>(rgb[3 * pixel + channel]) / 255);
      }
    }
  }
  ++episodes_.back().length;
  ++rows_;
  return absl::OkStatus();
}

absl::Status LeRobotWriter::Finish() {
  for (auto& [name, video] : videos_) VLA_RETURN_IF_ERROR(video.Finish());
  VLA_RETURN_IF_ERROR(WriteRows());
  VLA_RETURN_IF_ERROR(WriteEpisodes());
  VLA_RETURN_IF_ERROR(WriteTasks());
  return WriteInfoAndStatistics();
}

absl::Status LeRobotWriter::WriteRows() const {
  Columns table;
  for (const Episode& episode : episodes_) {
    for (int64_t frame = 0; frame < episode.length; ++frame) {
      const int64_t row = episode.first_row + frame;
      for (const auto& [name, column] : columns_) {
        if (videos_.contains(name)) continue;
        const auto first = column.values.begin() + row * column.width;
        table.Append(name, std::vector(first, first + column.width),
                     arrow::fixed_size_list(arrow::float32(), column.width));
      }
      table.Append("timestamp", static_cast<double>(frame) / contents_.fps(),
                   arrow::float32());
      table.Append("frame_index", frame);
      table.Append("episode_index", episode.index);
      table.Append("index", row);
      table.Append("task_index", task_of_episode_[episode.index]);
    }
  }
  return table.Write(FileIn(root_ / "data", ".parquet"));
}

absl::Status LeRobotWriter::WriteEpisodes() const {
  Columns table;
  const auto in_first_file = [&](const std::string& prefix) {
    table.Append(prefix + "/chunk_index", 0);
    table.Append(prefix + "/file_index", 0);
  };
  for (const Episode& episode : episodes_) {
    const int64_t end = episode.first_row + episode.length;
    table.Append("episode_index", episode.index);
    table.Append("tasks",
                 Json::array({tasks_[task_of_episode_[episode.index]]}));
    table.Append("length", episode.length);
    in_first_file("data");
    table.Append("dataset_from_index", episode.first_row);
    table.Append("dataset_to_index", end);
    for (const auto& [camera, video] : videos_) {
      const std::string prefix = "videos/" + camera;
      in_first_file(prefix);
      table.Append(prefix + "/from_timestamp",
                   static_cast<double>(episode.first_row) / contents_.fps());
      table.Append(prefix + "/to_timestamp",
                   static_cast<double>(end) / contents_.fps());
    }
    for (const v1::Feature& feature : contents_.features()) {
      const Json statistics =
          Statistics(feature, columns_.at(feature.name()), episode);
      for (const auto& [name, value] : statistics.items()) {
        table.Append(absl::StrCat("stats/", feature.name(), "/", name), value);
      }
    }
    in_first_file("meta/episodes");
  }
  return table.Write(FileIn(root_ / "meta" / "episodes", ".parquet"));
}

absl::Status LeRobotWriter::WriteTasks() const {
  Columns table;
  for (size_t i = 0; i < tasks_.size(); ++i) {
    table.Append("task_index", i);
    table.Append("task", tasks_[i]);
  }
  // LeRobot reads the texts as the index of a pandas table.
  const Json text = {{"name", "task"},
                     {"field_name", "task"},
                     {"pandas_type", "unicode"},
                     {"numpy_type", "object"},
                     {"metadata", nullptr}};
  return table.Write(root_ / "meta" / "tasks.parquet",
                     {{"index_columns", Json::array({"task"})},
                      {"column_indexes", Json::array()},
                      {"columns", Json::array({text})}});
}

absl::Status LeRobotWriter::WriteInfoAndStatistics() const {
  const auto fps = static_cast<int>(contents_.fps());
  Json features;
  Json statistics;
  for (const v1::Feature& feature : contents_.features()) {
    features[feature.name()] = Declaration(feature, fps);
    statistics[feature.name()] =
        Statistics(feature, columns_.at(feature.name()), {0, 0, rows_});
  }
  for (const std::string name :
       {"timestamp", "frame_index", "episode_index", "index", "task_index"}) {
    features[name] = {{"dtype", name == "timestamp" ? "float32" : "int64"},
                      {"shape", Json::array({1})},
                      {"names", nullptr}};
  }
  const Json info = {
      {"codebase_version", "v3.0"},
      {"robot_type", robot_},
      {"total_episodes", episodes_.size()},
      {"total_frames", rows_},
      {"total_tasks", tasks_.size()},
      {"chunks_size", 1000},
      {"data_files_size_in_mb", 100},
      {"video_files_size_in_mb", 200},
      {"fps", fps},
      {"splits", {{"train", absl::StrCat("0:", episodes_.size())}}},
      {"data_path",
       "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"},
      {"video_path",
       "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"},
      {"features", features}};
  VLA_RETURN_IF_ERROR(
      WriteFileAtomically(root_ / "meta" / "stats.json", statistics.dump(2)));
  return WriteFileAtomically(root_ / "meta" / "info.json", info.dump(2));
}

}  // namespace vla
