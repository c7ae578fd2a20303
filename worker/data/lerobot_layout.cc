#include "worker/data/lerobot_layout.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/data/parquet_file.h"
#include "worker/data/path_template.h"

namespace vla {
namespace {

using Json = nlohmann::ordered_json;
using Kind = LeRobotLayout::Feature::Kind;

constexpr int64_t kMaxInfoBytes = 16 << 20;
constexpr int64_t kMaxEpisodeListBytes = 1 << 30;

constexpr std::array<std::string_view, 5> kBookkeeping = {
    "episode_index", "frame_index", "index", "task_index", "timestamp"};

absl::Status BadKey(std::string_view key, std::string_view expected) {
  return absl::InvalidArgumentError(
      absl::StrCat("the key ", key, " must be ", expected));
}

std::string TextAt(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>()
                                                     : "";
}

// NaN if there is none.
double NumberAt(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>()
                                                     : NAN;
}

absl::StatusOr<int64_t> CountAt(const Json& object, const std::string& key) {
  const double number = NumberAt(object, key);
  if (number >= 0 && number < 0x1p53 && number == std::trunc(number)) {
    return static_cast<int64_t>(number);
  }
  return BadKey(key, "a whole number, not negative");
}

// Releases of LeRobot have kept the flag under different keys.
bool IsDepth(const Json& feature) {
  for (const char* section : {"info", "video_info"}) {
    for (const char* key : {"is_depth_map", "video.is_depth_map"}) {
      if (feature.contains(section) && feature[section].contains(key) &&
          feature[section][key] == true) {
        return true;
      }
    }
  }
  return false;
}

// Writers give a list, or wrap one in a list or an object. None unless they can
// tell the elements apart.
std::vector<std::string> ElementNames(const Json& feature) {
  constexpr size_t kMaxNameBytes = 64;
  if (!feature.contains("names")) return {};
  const Json* list = &feature["names"];
  if (list->size() == 1 && list->front().is_array()) list = &list->front();
  if (!list->is_array()) return {};
  std::vector<std::string> names;
  for (const Json& name : *list) {
    if (!name.is_string()) return {};
    names.push_back(Printable(name.get<std::string>()));
    if (names.back().empty() || names.back().size() > kMaxNameBytes) return {};
  }
  if (std::set(names.begin(), names.end()).size() < names.size()) return {};
  return names;
}

class LayoutReader {
 public:
  explicit LayoutReader(fs::path root) : root_(std::move(root)) {}

  absl::StatusOr<LeRobotLayout> Read() && {
    VLA_ASSIGN_OR_RETURN(const std::string text,
                         ReadFile(InfoPath(), kMaxInfoBytes));
    VLA_RETURN_IF_ERROR(WithContext(ReadInfo(text), InfoPath().string()));
    VLA_RETURN_IF_ERROR(layout_.shared_files ? ReadEpisodeTables()
                                             : ReadEpisodeLines());
    auto& episodes = layout_.episodes;
    std::ranges::sort(episodes, {}, &LeRobotLayout::Episode::index);
    const auto twice = std::ranges::adjacent_find(
        episodes, {}, &LeRobotLayout::Episode::index);
    if (twice != episodes.end()) {
      return absl::DataLossError(
          absl::StrCat("the episode list in ", (root_ / "meta").string(),
                       " has episode ", twice->index, " twice; remove one"));
    }
    return std::move(layout_);
  }

 private:
  fs::path InfoPath() const { return root_ / "meta" / "info.json"; }

  absl::Status ReadInfo(const std::string& text) {
    VLA_ASSIGN_OR_RETURN(info_, ParseJsonObject(text));
    const std::string version =
        absl::AsciiStrToLower(TextAt(info_, "codebase_version"));
    if (version != "v2.0" && version != "v2.1" && version != "v3.0") {
      return BadKey("codebase_version",
                    "v2.0, v2.1 or v3.0, not " + Quoted(version));
    }
    layout_.shared_files = version == "v3.0";
    layout_.fps = NumberAt(info_, "fps");
    if (!(layout_.fps > 0)) return BadKey("fps", "a positive number");
    if (info_.contains("chunks_size")) {
      VLA_ASSIGN_OR_RETURN(chunk_size_, CountAt(info_, "chunks_size"));
      if (chunk_size_ == 0) return BadKey("chunks_size", "positive");
    }
    if (!info_["features"].is_object()) return BadKey("features", "an object");
    for (const auto& [name, feature] : info_["features"].items()) {
      const std::string type = absl::AsciiStrToLower(TextAt(feature, "dtype"));
      if (IsDepth(feature)) {
        layout_.depth_cameras.push_back(name);
      } else if (type == "video") {
        layout_.features.push_back({name, Kind::kVideo});
        videos_.push_back(name);
      } else if (type == "image") {
        layout_.features.push_back({name, Kind::kPictures});
      } else if (type != "string" &&
                 std::ranges::count(kBookkeeping, name) == 0) {
        layout_.features.push_back(
            {name, Kind::kVector, ElementNames(feature)});
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<fs::path> Locate(const std::string& key,
                                  const TemplateValues& values) const {
    const std::string pattern = TextAt(info_, key);
    if (pattern.empty()) {
      return WithContext(BadKey(key, "a path template"), InfoPath().string());
    }
    const absl::StatusOr<fs::path> path = ExpandPathTemplate(pattern, values);
    if (path.ok()) return root_ / *path;
    return WithContext(path.status(),
                       absl::StrCat(InfoPath().string(), ": ", key));
  }

  absl::Status ReadEpisodeLines() {
    const fs::path path = root_ / "meta" / "episodes.jsonl";
    VLA_ASSIGN_OR_RETURN(const std::string text,
                         ReadFile(path, kMaxEpisodeListBytes));
    int number = 0;
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      ++number;
      if (absl::StripAsciiWhitespace(line).empty()) continue;
      LeRobotLayout::Episode& episode = layout_.episodes.emplace_back();
      VLA_RETURN_IF_ERROR(
          WithContext(ReadEpisodeLine(line, episode),
                      absl::StrCat(path.string(), ":", number)));
      TemplateValues values = {{"episode_index", episode.index},
                               {"episode_chunk", episode.index / chunk_size_}};
      VLA_ASSIGN_OR_RETURN(episode.data_file, Locate("data_path", values));
      for (const std::string& camera : videos_) {
        values["video_key"] = camera;
        VLA_ASSIGN_OR_RETURN(episode.clips[camera].file,
                             Locate("video_path", values));
      }
    }
    return absl::OkStatus();
  }

  static absl::Status ReadEpisodeLine(std::string_view line,
                                      LeRobotLayout::Episode& episode) {
    VLA_ASSIGN_OR_RETURN(const Json entry, ParseJsonObject(line));
    VLA_ASSIGN_OR_RETURN(episode.index, CountAt(entry, "episode_index"));
    if (entry.contains("length")) {
      VLA_ASSIGN_OR_RETURN(episode.length, CountAt(entry, "length"));
    }
    return absl::OkStatus();
  }

  absl::Status ReadEpisodeTables() {
    const fs::path folder = root_ / "meta" / "episodes";
    std::error_code error;
    for (const auto& entry : fs::recursive_directory_iterator(
             folder, fs::directory_options::follow_directory_symlink, error)) {
      const fs::path& path = entry.path();
      // macOS leaves a "._NAME" beside each file that it copies.
      if (path.extension() == ".parquet" &&
          !path.filename().string().starts_with('.')) {
        VLA_RETURN_IF_ERROR(ReadEpisodeTable(path));
      }
    }
    errno = error.value();
    return error ? FileError("list", folder) : absl::OkStatus();
  }

  absl::Status ReadEpisodeTable(const fs::path& path) {
    VLA_ASSIGN_OR_RETURN(const ParquetFile table, ParquetFile::Open(path));
    VLA_ASSIGN_OR_RETURN(const auto indices,
                         table.ReadIntegers("episode_index"));
    std::vector<int64_t> lengths;
    if (table.Has("length")) {
      VLA_ASSIGN_OR_RETURN(lengths, table.ReadIntegers("length"));
    }
    VLA_ASSIGN_OR_RETURN(const auto files,
                         LocateAll(table, "data", "data_path", {}));
    const size_t first = layout_.episodes.size();
    for (size_t row = 0; row < indices.size(); ++row) {
      layout_.episodes.push_back(
          {.index = indices[row], .data_file = files[row]});
      if (!lengths.empty()) layout_.episodes.back().length = lengths[row];
    }
    for (const std::string& camera : videos_) {
      VLA_RETURN_IF_ERROR(ReadClips(table, camera, first));
    }
    return absl::OkStatus();
  }

  absl::Status ReadClips(const ParquetFile& table, const std::string& camera,
                         size_t first_episode) {
    // Each camera moves to a new file at its own pace.
    const std::string prefix = "videos/" + camera;
    if (!table.Has(prefix + "/file_index")) return absl::OkStatus();
    VLA_ASSIGN_OR_RETURN(
        const auto files,
        LocateAll(table, prefix, "video_path", {{"video_key", camera}}));
    VLA_ASSIGN_OR_RETURN(const auto from,
                         table.ReadNumbers(prefix + "/from_timestamp"));
    ParquetFile::Numbers to;
    if (table.Has(prefix + "/to_timestamp")) {
      VLA_ASSIGN_OR_RETURN(to, table.ReadNumbers(prefix + "/to_timestamp"));
    }
    for (size_t row = 0; row < files.size(); ++row) {
      LeRobotLayout::Clip& clip =
          layout_.episodes[first_episode + row].clips[camera];
      clip = {files[row], from.values[row]};
      if (!to.values.empty()) clip.to = to.values[row];
    }
    return absl::OkStatus();
  }

  // For each row, the file that its PREFIX/chunk_index and file_index name.
  absl::StatusOr<std::vector<fs::path>> LocateAll(const ParquetFile& table,
                                                  const std::string& prefix,
                                                  const std::string& key,
                                                  TemplateValues values) const {
    VLA_ASSIGN_OR_RETURN(const auto chunks,
                         table.ReadIntegers(prefix + "/chunk_index"));
    VLA_ASSIGN_OR_RETURN(const auto files,
                         table.ReadIntegers(prefix + "/file_index"));
    std::vector<fs::path> paths(files.size());
    for (size_t row = 0; row < files.size(); ++row) {
      values["chunk_index"] = chunks[row];
      values["file_index"] = files[row];
      VLA_ASSIGN_OR_RETURN(paths[row], Locate(key, values));
    }
    return paths;
  }

  fs::path root_;
  Json info_;
  int64_t chunk_size_ = 1000;
  std::vector<std::string> videos_;
  LeRobotLayout layout_;
};

}  // namespace

absl::StatusOr<LeRobotLayout> ReadLeRobotLayout(const fs::path& root) {
  if (!Exists(root)) {
    return absl::NotFoundError(
        absl::StrCat("there is no data set at ", root.string(),
                     "; set data.datasets.0.path to its folder"));
  }
  if (!Exists(root / "meta" / "info.json")) {
    return absl::NotFoundError(absl::StrCat(
        root.string(),
        " has no meta/info.json, so is not a LeRobot data set; set "
        "data.datasets.0.path to the folder that holds meta/ and data/"));
  }
  return LayoutReader(root).Read();
}

}  // namespace vla
