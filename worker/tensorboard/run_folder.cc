#include "worker/tensorboard/run_folder.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"
#include "common/job/job_folder.h"

namespace vla::tensorboard {

std::string AttemptFileName(int attempt) {
  return absl::StrFormat("%sattempt-%06d", kFilePrefix, attempt);
}

std::vector<std::string> NamesStartingWith(const fs::path& folder,
                                           std::string_view prefix) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.starts_with(prefix)) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> AttemptFilesIn(const fs::path& folder) {
  std::vector<std::string> names =
      NamesStartingWith(folder, absl::StrCat(kFilePrefix, "attempt-"));
  // Such as a copy that somebody has compressed.
  std::erase_if(names, [](const std::string& name) {
    return name.size() != AttemptFileName(1).size();
  });
  return names;
}

std::string FolderName(std::string_view name) {
  const bool is_text = Printable(name) == name;
  std::string safe(name);
  std::ranges::replace_if(
      safe,
      [&](char c) {
        return absl::ascii_isascii(c)
                   ? !absl::ascii_isalnum(c) && !absl::StrContains("-.=,+", c)
                   : !is_text;
      },
      '_');
  if (safe.empty() || safe.front() == '.') safe.insert(0, "_");
  // Anything with this in its name passes for an event file.
  return absl::StrReplaceAll(safe, {{"tfevents", "tfEvents"}});
}

fs::path TrainingFolder(const fs::path& job_folder, std::string_view job_name) {
  const fs::path root = TensorBoardDir(job_folder);
  for (const std::string& name : NamesStartingWith(root, "")) {
    if (!AttemptFilesIn(root / name).empty()) return root / name;
  }
  return root / FolderName(job_name);
}

}  // namespace vla::tensorboard
