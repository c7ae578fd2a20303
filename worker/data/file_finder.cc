#include "worker/data/file_finder.h"

#include <algorithm>
#include <ranges>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/text.h"

namespace vla {
namespace {

std::string RoleOf(const std::string& placeholder) {
  const std::string name = absl::AsciiStrToLower(placeholder);
  if (absl::StrContains(name, "chunk"))
    return name.starts_with("ep") ? "episode_chunk" : "chunk_index";
  if (name.starts_with("ep")) return "episode_index";
  if (name.starts_with("file")) return "file_index";
  for (const char* start : {"cam", "image", "key", "video", "view"}) {
    if (name.starts_with(start)) return "video_key";
  }
  return "";
}

std::string WithoutPadding(const std::string& text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? absl::StrCat(number) : text;
}

absl::Status Walk(const fs::path& folder, int depth,
                  std::vector<fs::path>& files) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    // macOS leaves a "._NAME" beside each file that it copies.
    if (!next->path().filename().native().starts_with('.'))
      entries.push_back(*next);
  }
  errno = error.value();
  if (error && errno != ENOENT && errno != ENOTDIR && errno != EACCES)
    return FileError("list", folder);
  for (const fs::directory_entry& entry : entries) {
    if (!entry.is_directory(error)) {
      files.push_back(entry.path());
    } else if (depth > 1) {
      VLA_RETURN_IF_ERROR(Walk(entry.path(), depth - 1, files));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> ListFiles(const fs::path& folder,
                                                int depth) {
  std::vector<fs::path> files;
  VLA_RETURN_IF_ERROR(Walk(folder, depth, files));
  std::ranges::sort(files, {}, &fs::path::native);
  return files;
}

absl::StatusOr<FileFinder> FileFinder::List(const fs::path& root,
                                            std::string_view pattern,
                                            bool by_episode) {
  FileFinder finder;
  finder.root_ = root / "";
  finder.pattern_ = pattern;
  VLA_ASSIGN_OR_RETURN(finder.form_, PathTemplate::Parse(pattern));
  std::vector<std::string>& roles = finder.roles_;
  for (const std::string& name : finder.names()) roles.push_back(RoleOf(name));
  // Whatever it is called, the last number in the path tells episodes apart.
  if (by_episode && std::ranges::count(roles, "episode_index") == 0) {
    for (std::string& role : roles | std::views::reverse) {
      if (!role.empty() && role != "file_index") continue;
      role = "episode_index";
      break;
    }
  }
  VLA_ASSIGN_OR_RETURN(
      const std::vector<fs::path> paths,
      ListFiles(finder.root_ / finder.form_.Folder(), finder.form_.Depth()));
  for (const fs::path& path : paths) {
    std::string inside = path.native().substr(finder.root_.native().size());
    if (auto values = finder.form_.Match(inside))
      finder.files_.emplace(std::move(inside), *std::move(values));
  }
  return finder;
}

absl::StatusOr<FileFinder::Found> FileFinder::Find(const TemplateValues& facts,
                                                   int64_t chunk) {
  TemplateValues values;
  Key key(roles_.size());
  for (size_t i = 0; i < roles_.size(); ++i) {
    auto fact = facts.find(names()[i]);
    if (fact == facts.end()) fact = facts.find(roles_[i]);
    if (fact != facts.end()) {
      values[names()[i]] = fact->second;
      key[i] = WithoutPadding(std::visit(
          [](const auto& value) { return absl::StrCat(value); }, fact->second));
    } else if (absl::StrContains(roles_[i], "chunk")) {
      values[names()[i]] = chunk;
    }
  }
  const absl::StatusOr<fs::path> expected = form_.Expand(values);
  if (expected.ok() &&
      (files_.contains(expected->native()) || Exists(root_ / *expected))) {
    used_.insert(expected->native());
    return Found{root_ / *expected};
  }
  const std::vector<const std::string*>& fitting = Search(key);
  if (fitting.size() > 1) {
    return absl::FailedPreconditionError(absl::StrCat(
        "both ", root_.string(), *fitting[0], " and ", *fitting[1], " fit ",
        Quoted(pattern_),
        "; remove what is left over, or mend the template in meta/info.json"));
  }
  if (fitting.size() == 1) {
    used_.insert(*fitting[0]);
    return Found{root_ / *fitting[0], true};
  }
  if (expected.ok()) return Found{root_ / *expected};
  return absl::NotFoundError(absl::StrCat(
      "no file in ", root_.string(), " fits ", Quoted(pattern_), ", and ",
      expected.status().message(), "; mend the template in meta/info.json"));
}

const std::vector<const std::string*>& FileFinder::Search(const Key& key) {
  std::vector<bool> known;
  known.reserve(key.size());
  for (const auto& value : key) known.push_back(value.has_value());
  const auto [index, added] = indices_.try_emplace(known);
  if (!added) return index->second[key];
  for (const auto& [path, values] : files_) {
    Key own(key.size());
    for (size_t i = 0; i < key.size(); ++i) {
      if (known[i]) own[i] = WithoutPadding(values[i]);
    }
    index->second[own].push_back(&path);
  }
  return index->second[key];
}

bool FileFinder::TellsCamerasApart() const {
  return std::ranges::count(roles_, "video_key") > 0;
}

std::vector<fs::path> FileFinder::All() const {
  std::vector<fs::path> paths;
  paths.reserve(files_.size());
  for (const auto& [path, values] : files_) paths.push_back(root_ / path);
  return paths;
}

std::vector<fs::path> FileFinder::Unused() const {
  std::vector<fs::path> paths;
  for (const auto& [path, values] : files_) {
    if (!used_.contains(path)) paths.push_back(root_ / path);
  }
  return paths;
}

std::set<int64_t> FileFinder::Episodes() const {
  std::set<int64_t> episodes;
  const size_t place =
      std::ranges::find(roles_, "episode_index") - roles_.begin();
  for (const auto& [path, values] : files_) {
    if (int64_t index = 0;
        place < values.size() && absl::SimpleAtoi(values[place], &index))
      episodes.insert(index);
  }
  return episodes;
}

}  // namespace vla
