#include "worker/data/lerobot_layout.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "common/base/text.h"
#include "worker/data/file_finder.h"
#include "worker/data/parquet_file.h"
#include "worker/data/records.h"

namespace vla {
namespace {

// Of versions 2 and 3.
using Templates = std::array<std::string_view, 2>;
constexpr Templates kDataPaths = {
    "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"};
constexpr Templates kVideoPaths = {
    "videos/chunk-{episode_chunk:03d}/{video_key}/"
    "episode_{episode_index:06d}.mp4",
    "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"};
constexpr int kMaxDepth = 4;

std::optional<double> SecondsAt(const Record& entry, const std::string& key) {
  const double seconds = NumberAt(entry, key);
  return std::isfinite(seconds) ? std::optional(seconds) : std::nullopt;
}

std::vector<std::string> TasksOf(const Record& entry) {
  std::vector<std::string> tasks;
  for (const Record& task :
       ValueAt(entry, entry.contains("tasks") ? "tasks" : "task")) {
    if (task.is_string() &&
        std::ranges::count(tasks, task.get_ref<const std::string&>()) == 0)
      tasks.push_back(task.get<std::string>());
  }
  return tasks;
}

class LayoutReader {
 public:
  LayoutReader(LeRobotLayout& layout, const Wanted& wanted, Findings& findings)
      : layout_(layout),
        info_(layout.info),
        wanted_(wanted),
        findings_(findings) {}

  absl::Status Read() {
    VLA_RETURN_IF_ERROR(FindLists());
    VLA_ASSIGN_OR_RETURN(data_,
                         NewFinder("data_path", info_.data_path, kDataPaths));
    layout_.data_files = data_.All();
    ReadLists();
    for (const auto& [index, entry] : entries_) {
      layout_.episodes.push_back(
          {index, wanted_.episode(index), CountAt(entry, "length"),
           TasksOf(entry),
           twice_.contains(index)
               ? absl::DataLossError(
                     absl::StrCat(twice_[index],
                                  " has it a second time, with other values; "
                                  "remove the wrong entry"))
               : Locate(data_, index, "data", {})});
    }
    WarnOfUnused(data_);
    return FindVideos();
  }

 private:
  absl::Status FindLists() {
    const fs::path lines = layout_.root / "meta" / "episodes.jsonl";
    VLA_ASSIGN_OR_RETURN(
        std::vector<fs::path> tables,
        ListFiles(layout_.root / "meta" / "episodes", kMaxDepth));
    std::erase_if(tables, [](const fs::path& path) {
      return path.extension() != ".parquet";
    });
    const bool declared = info_.version.starts_with("v3");
    layout_.shared_files =
        tables.empty() != Exists(lines) ? declared : !tables.empty();
    if (layout_.shared_files) {
      layout_.lists = tables;
    } else if (Exists(lines)) {
      layout_.lists = {lines};
    }
    if (info_.version.empty() || layout_.shared_files != declared) {
      findings_.Warn(absl::StrCat(
          "meta/info.json has ",
          info_.version.empty() ? "no codebase_version" : info_.version,
          ", but the files are of version ", layout_.shared_files ? 3 : 2,
          "; going by the files"));
    }
    return absl::OkStatus();
  }

  // With the declared template, unless only the usual one fits any file.
  absl::StatusOr<FileFinder> NewFinder(const std::string& key,
                                       const std::string& declared,
                                       const Templates& templates) {
    const bool by_episode = !layout_.shared_files;
    const std::string_view usual = templates[by_episode ? 0 : 1];
    VLA_ASSIGN_OR_RETURN(
        FileFinder finder,
        WithContext(
            FileFinder::List(layout_.root, declared.empty() ? usual : declared,
                             by_episode),
            absl::StrCat(info_.path.string(), ": ", key)));
    if (!declared.empty() && !finder.empty()) return finder;
    VLA_ASSIGN_OR_RETURN(FileFinder other,
                         FileFinder::List(layout_.root, usual, by_episode));
    if (other.empty()) return finder;
    findings_.Warn(absl::StrCat("no file fits the ", key,
                                " of meta/info.json; going by the usual ",
                                usual));
    return other;
  }

  void ReadLists() {
    std::vector<absl::Status> damage;
    for (const fs::path& list : layout_.lists) {
      std::ranges::move(
          ReadRecords(
              list, [&](const Record& entry) { return AddEntry(list, entry); },
              [](const std::string& key) {
                return !key.starts_with("stats/") && !key.starts_with("meta/");
              }),
          std::back_inserter(damage));
    }
    if (!damage.empty()) {
      ReportDamage(damage);
    } else if (entries_.empty()) {
      ListFromFiles();
    }
  }

  absl::Status AddEntry(const fs::path& list, const Record& entry) {
    const std::optional<int64_t> index = CountAt(entry, "episode_index");
    if (!index) return BadKey("episode_index", "a whole number, not negative");
    const auto [first, added] = entries_.emplace(*index, entry);
    if (added) return absl::OkStatus();
    if (first->second != entry) {
      twice_[*index] = list.string();
    } else {
      findings_.Warn("twice", *index,
                     absl::StrCat(list.string(), " repeats episode ", *index,
                                  "; reading it once"));
    }
    return absl::OkStatus();
  }

  // The episodes that a damaged list held are those that are missing now.
  void ReportDamage(const std::vector<absl::Status>& damage) {
    constexpr int64_t kMaxLost = 1'000'000;
    int64_t end = entries_.empty() ? 0 : entries_.rbegin()->first;
    if (info_.totals.contains("total_episodes"))
      end = std::max(end, info_.totals.at("total_episodes"));
    end = std::min(end, std::ssize(entries_) + kMaxLost);
    std::vector<int64_t> lost;
    bool wanted = false;
    for (int64_t index = 0; index < end; ++index) {
      if (entries_.contains(index)) continue;
      lost.push_back(index);
      wanted |= wanted_.episode(index);
    }
    for (const absl::Status& error : damage) {
      if (lost.empty()) {
        findings_.Fail(error);
      } else if (wanted) {
        findings_.Fail(WithContext(error, Numbered("episode", lost)));
      } else {
        findings_.Warn(std::string(error.message()));
      }
    }
  }

  void ListFromFiles() {
    std::set<int64_t> indices = data_.Episodes();
    for (const fs::path& path :
         indices.empty() ? layout_.data_files : std::vector<fs::path>()) {
      const auto file = ParquetFile::Open(path);
      const auto column =
          file.ok() ? file->ReadScalars("episode_index") : file.status();
      findings_.Fail(column.status());
      for (const double index : column.value_or(std::vector<double>())) {
        if (index >= 0 && index < 0x1p53) indices.insert(std::llround(index));
      }
    }
    for (const int64_t index : indices) entries_[index] = Record::object();
    if (!indices.empty())
      findings_.Warn("meta/ has no episode list; going by the data files");
  }

  // `prefix` is that of the entry's chunk_index and file_index: the rows and
  // each camera move to a new file at their own pace.
  absl::StatusOr<fs::path> Locate(FileFinder& finder, int64_t index,
                                  const std::string& prefix,
                                  TemplateValues facts) {
    const Record& entry = entries_.at(index);
    facts["episode_index"] = index;
    for (const char* name : {"chunk_index", "file_index"}) {
      if (const auto number = CountAt(entry, prefix + "/" + name))
        facts[name] = *number;
    }
    for (const std::string& name : finder.names()) {
      if (ValueAt(entry, name).is_string()) {
        facts.emplace(name, TextAt(entry, name));
      } else if (const auto number = CountAt(entry, name)) {
        facts.emplace(name, *number);
      }
    }
    VLA_ASSIGN_OR_RETURN(FileFinder::Found found,
                         finder.Find(facts, index / info_.chunk_size));
    if (found.by_search) {
      findings_.Warn(
          "search", index,
          absl::StrCat("meta/ does not say exactly where episode ", index,
                       " is; taking the only file that fits, ",
                       found.path.string()));
    }
    return std::move(found.path);
  }

  absl::Status FindVideos() {
    const auto cameras =
        std::ranges::count_if(info_.features, &LeRobotInfo::Feature::IsCamera);
    if (cameras == 0) return absl::OkStatus();
    VLA_ASSIGN_OR_RETURN(
        FileFinder finder,
        NewFinder("video_path", info_.video_path, kVideoPaths));
    if (cameras > 1 && !finder.empty() && !finder.TellsCamerasApart()) {
      return absl::InvalidArgumentError(absl::StrCat(
          info_.path.string(), " declares ", cameras,
          " cameras, but its video_path has no {video_key}; add that"));
    }
    for (const LeRobotInfo::Feature& camera : info_.features) {
      if (!camera.IsCamera()) continue;
      // Also of a camera that is not wanted, whose files are no left-overs.
      const size_t used = finder.used();
      std::vector<LeRobotLayout::Clip> clips =
          LocateClips(finder, camera.name, camera.name);
      const std::string last = camera.name.substr(camera.name.rfind('.') + 1);
      if (finder.used() == used && IsOnlyCameraEndingIn(last))
        clips = LocateClips(finder, camera.name, last);
      if (!wanted_.camera(camera.name) || camera.depth) continue;
      if (finder.used() == used) {
        if (camera.type == "video") findings_.Fail(CheckAbsent(camera.name));
        continue;
      }
      layout_.filmed.push_back(camera.name);
      for (size_t i = 0; i < clips.size(); ++i)
        layout_.episodes[i].clips.push_back(std::move(clips[i]));
    }
    WarnOfUnused(finder);
    return absl::OkStatus();
  }

  bool IsOnlyCameraEndingIn(const std::string& last) const {
    return std::ranges::count_if(info_.features, [&](const auto& feature) {
             return feature.IsCamera() &&
                    ("." + feature.name).ends_with("." + last);
           }) == 1;
  }

  std::vector<LeRobotLayout::Clip> LocateClips(FileFinder& finder,
                                               const std::string& camera,
                                               const std::string& key) {
    const std::string prefix = "videos/" + camera;
    std::vector<LeRobotLayout::Clip> clips;
    clips.reserve(entries_.size());
    for (const auto& [index, entry] : entries_) {
      clips.push_back({Locate(finder, index, prefix, {{"video_key", key}}),
                       SecondsAt(entry, prefix + "/from_timestamp"),
                       SecondsAt(entry, prefix + "/to_timestamp")});
    }
    return clips;
  }

  // Leaving out a camera whose videos we merely failed to find would blind the
  // model.
  absl::Status CheckAbsent(const std::string& camera) const {
    if (entries_.empty()) return absl::OkStatus();
    VLA_ASSIGN_OR_RETURN(const std::vector<fs::path> files,
                         ListFiles(layout_.root / "videos", kMaxDepth));
    for (const fs::path& file : files) {
      if (std::ranges::count(file.lexically_relative(layout_.root),
                             fs::path(camera)) == 0)
        continue;
      return absl::FailedPreconditionError(absl::StrCat(
          "the camera ", camera, " has files such as ", file.string(),
          ", but the episode list and the video_path ",
          Quoted(info_.video_path), " of ", info_.path.string(),
          " lead to none of them; mend those, or leave the camera out"));
    }
    return absl::OkStatus();
  }

  void WarnOfUnused(const FileFinder& finder) {
    const std::vector<fs::path> unused = finder.Unused();
    if (unused.empty()) return;
    findings_.Warn(absl::StrCat(
        "no listed episode leads to ", unused[0].string(),
        unused.size() == 1
            ? ""
            : " or to " + Counted(std::ssize(unused) - 1, "more such file")));
  }

  LeRobotLayout& layout_;
  const LeRobotInfo& info_;
  const Wanted& wanted_;
  Findings& findings_;
  FileFinder data_;
  std::map<int64_t, Record> entries_;
  // The list that contradicts itself on an episode.
  std::map<int64_t, std::string> twice_;
};

}  // namespace

absl::StatusOr<LeRobotLayout> ReadLeRobotLayout(const fs::path& root,
                                                const Wanted& wanted,
                                                Findings& findings) {
  LeRobotLayout layout;
  layout.root = root;
  VLA_ASSIGN_OR_RETURN(layout.info, ReadLeRobotInfo(root));
  VLA_RETURN_IF_ERROR(LayoutReader(layout, wanted, findings).Read());
  return layout;
}

}  // namespace vla
