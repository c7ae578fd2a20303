#ifndef VLA_WORKER_DATA_FILE_FINDER_H_
#define VLA_WORKER_DATA_FILE_FINDER_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/data/path_template.h"

namespace vla {

// Sorted, and at most `depth` levels down. Hidden ones are left out.
absl::StatusOr<std::vector<fs::path>> ListFiles(const fs::path& folder,
                                                int depth);

// Finds an episode's file among those that fit a path template, also where the
// template has placeholders that LeRobot does not know, or the files are in
// other chunks or padded otherwise than it says. Not thread-safe.
class FileFinder {
 public:
  struct Found {
    fs::path path;
    // It is not where the template alone leads.
    bool by_search = false;
  };

  // `by_episode` says that each episode has a file of its own.
  static absl::StatusOr<FileFinder> List(const fs::path& root,
                                         std::string_view pattern,
                                         bool by_episode);

  // The file agrees with all `facts`, which are under the placeholders' names
  // or LeRobot's. `chunk` is only a guess. The file may be missing; several
  // that fit are an error.
  absl::StatusOr<Found> Find(const TemplateValues& facts, int64_t chunk);

  const std::vector<std::string>& names() const { return form_.names(); }
  bool TellsCamerasApart() const;
  bool empty() const { return files_.empty(); }
  // How many files that exist Find has given.
  size_t used() const { return used_.size(); }
  // All that fit the template, and those of them that Find has not given.
  std::vector<fs::path> All() const;
  std::vector<fs::path> Unused() const;
  // The episodes that the files' names tell.
  std::set<int64_t> Episodes() const;

 private:
  // By position in the template; nothing where a placeholder may be anything.
  using Key = std::vector<std::optional<std::string>>;

  const std::vector<const std::string*>& Search(const Key& key);

  fs::path root_;
  std::string pattern_;
  PathTemplate form_;
  // LeRobot's name for each placeholder.
  std::vector<std::string> roles_;
  // By path from the root: what each placeholder stands for.
  std::map<std::string, std::vector<std::string>> files_;
  std::set<std::string> used_;
  // For each choice of known placeholders, built on first use.
  std::map<std::vector<bool>, std::map<Key, std::vector<const std::string*>>>
      indices_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_FILE_FINDER_H_
