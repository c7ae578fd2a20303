#include "worker/hub/file_choice.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

using Names = std::vector<std::string>;

// The largest tokenizers have half of it.
constexpr int64_t kMaxSmallFileBytes = 64 << 20;
constexpr auto kUnread =
    std::to_array<std::string_view>({".md", ".pdf", ".py", ".ipynb", ".png",
                                     ".jpg", ".jpeg", ".gif", ".svg", ".mp4"});

bool IsSmallFile(const std::string& name, const HubFile& file) {
  // LeRobot and Wall-X keep their statistics in the formats of weights.
  return file.size <= kMaxSmallFileBytes && !name.starts_with('.') &&
         (!LooksLikeWeights(name) || absl::StrContains(name, "normalizer")) &&
         std::ranges::none_of(kUnread, [&](std::string_view ending) {
           return absl::EndsWithIgnoreCase(name, ending);
         });
}

// Of a model, whose files all lie in one folder. `own` is the file that the job
// names, if it names one.
absl::StatusOr<Names> ChooseOfModel(const Listing& folder,
                                    const std::string& own, bool weights) {
  Names all;
  Names chosen;
  for (const auto& [name, file] : folder) {
    if (absl::StrContains(name, '/')) continue;
    all.push_back(name);
    if (name == own || IsSmallFile(name, file)) chosen.push_back(name);
  }
  if (!weights || !own.empty()) return chosen;
  // One of our checkpoints, which is checked against its manifest.
  if (folder.contains("manifest.crc32c")) {
    std::erase_if(all, [](const std::string& name) {
      return name.starts_with("optimizer.") || name.starts_with("ema.");
    });
    return all;
  }
  VLA_ASSIGN_OR_RETURN(const Names files, ChooseWeights(all));
  chosen.insert(chosen.end(), files.begin(), files.end());
  return chosen;
}

}  // namespace

absl::StatusOr<Names> ChooseFiles(const Listing& listing,
                                  const std::string& subpath,
                                  v1::Rule::Contents holds) {
  const bool is_file = listing.contains(subpath);
  if (is_file && holds == v1::Rule::SMALL_FILES) return Names{subpath};
  std::string prefix = subpath.empty() ? "" : subpath + "/";
  if (is_file) prefix = subpath.substr(0, subpath.rfind('/') + 1);
  Listing folder;
  for (const auto& [path, file] : listing) {
    if (path.starts_with(prefix)) folder[path.substr(prefix.size())] = file;
  }
  if (folder.empty())
    return absl::NotFoundError("it has no file or folder " + Quoted(subpath));

  Names chosen;
  if (holds == v1::Rule::DATASET) {
    // A file of conversations names pictures anywhere in its folder.
    for (const auto& [name, file] : folder) {
      if (!name.starts_with('.') && !name.ends_with(".md"))
        chosen.push_back(name);
    }
  } else {
    VLA_ASSIGN_OR_RETURN(
        chosen,
        ChooseOfModel(folder, is_file ? subpath.substr(prefix.size()) : "",
                      holds == v1::Rule::WEIGHTS));
  }
  for (std::string& name : chosen) name.insert(0, prefix);
  return chosen;
}

}  // namespace vla
