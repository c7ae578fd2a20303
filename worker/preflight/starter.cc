#include "worker/preflight/starter.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"
#include "common/job/datasets.h"
#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "nlohmann/json.hpp"
#include "worker/data/job_data.h"
#include "worker/data/selection.h"

namespace vla {
namespace {

constexpr int kLongestSide = 320;
constexpr int kLeastEpisodesForValidation = 5;

absl::StatusOr<std::string> StarterOf(const std::string& family) {
  const std::map<std::string, std::string> starters = {
#include "starters.inc"
  };
  if (family.empty()) return starters.begin()->second;
  const auto found = starters.find(
      absl::StrReplaceAll(absl::AsciiStrToLower(family), {{"-", "_"}}));
  if (found != starters.end()) return found->second;
  return absl::InvalidArgumentError(absl::StrCat(
      "--model: there is no family ", Quoted(family), "; choose ",
      absl::StrJoin(starters, " or ", [](std::string* out, const auto& entry) {
        *out += entry.first;
      })));
}

// JSON's strings are YAML's too.
std::string YamlText(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false,
                                   nlohmann::json::error_handler_t::replace);
}

std::string YamlList(const std::vector<std::string>& texts) {
  return absl::StrCat(
      "[",
      absl::StrJoin(texts, ", ",
                    [](std::string* out, const std::string& text) {
                      *out += YamlText(text);
                    }),
      "]");
}

// The job file's `data` section.
class DataSection {
 public:
  explicit DataSection(const Dataset& dataset)
      : contents_(dataset.contents()), episodes_(dataset.episodes()) {}

  std::string Write(const std::string& path,
                    std::vector<std::string>& warnings) && {
    const Episode& last = episodes_.back();
    Line("data:\n  datasets:");
    Line("    # ", Counted(std::ssize(episodes_), "episode"), " and ",
         Counted(last.first_row + last.length, "frame"), ", at ",
         FormatNumber(contents_.fps()), " a second, with:");
    for (const v1::Feature& feature : contents_.features())
      Line("    #   ", Printable(feature.name()), Describe(feature));
    Line("    - path: ", YamlText(path));
    Line("      # exclude_episodes: [", last.index, "]");
    ChooseColumns(warnings);
    ChoosePictures();
    if (last.held_out) {
      Line("  # Training leaves out the episodes of validation/.");
      return std::move(text_);
    }
    Line("  # Whole episodes that training leaves out, to measure it on.");
    Line(episodes_.size() < kLeastEpisodesForValidation ? "  # " : "  ",
         "validation_fraction: 0.1");
    return std::move(text_);
  }

 private:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, parts..., "\n");
  }

  static std::string Describe(const v1::Feature& feature) {
    if (feature.has_text()) return ": text";
    if (feature.has_vector())
      return ": " + Counted(feature.vector().width(), "number");
    return absl::StrFormat(": %dx%d", feature.camera().width(),
                           feature.camera().height());
  }

  // Where a usual vector is missing, joins those whose names suggest it.
  void ChooseColumns(std::vector<std::string>& warnings) {
    std::string heading = "      columns:\n";
    for (const auto& [name, word] :
         {std::pair(kAction, "action"), std::pair(kState, "state")}) {
      if (FindFeature(contents_, name)) continue;
      std::vector<std::string> parts;
      for (const v1::Feature& feature : contents_.features()) {
        if (feature.has_vector() && feature.name() != kAction &&
            feature.name() != kEnvironmentState &&
            !std::ranges::count(taken_, feature.name()) &&
            absl::StrContainsIgnoreCase(feature.name(), word))
          parts.push_back(feature.name());
      }
      if (parts.empty()) continue;
      taken_ = parts;
      warnings.push_back(
          absl::StrCat("there is no column ", name, ", so the job makes it of ",
                       absl::StrJoin(parts, " and "), "; check that"));
      Line(std::exchange(heading, ""), "        - name: ", name,
           "\n          from: ", YamlList(parts));
    }
  }

  void ChoosePictures() {
    const auto first =
        std::ranges::find_if(contents_.features(), &v1::Feature::has_camera);
    if (first == contents_.features().end()) return;
    Line("      # exclude_features: ", YamlList({first->name()}));
    const v1::Feature::Camera& size = first->camera();
    const double scale =
        std::min(1.0, static_cast<double>(kLongestSide) /
                          std::max(size.height(), size.width()));
    Line("  # Height and width of every picture. Smaller ones train faster.");
    Line("  image_size: [", std::max(1L, std::lround(scale * size.height())),
         ", ", std::max(1L, std::lround(scale * size.width())), "]");
    Line("  # augmentation: {brightness: 0.2, contrast: 0.2, crop: 0.1}");
  }

  const v1::DatasetProfile& contents_;
  const std::vector<Episode>& episodes_;
  std::vector<std::string> taken_;
  std::string text_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteStarter(const fs::path& root,
                                                      const std::string& path,
                                                      const std::string& family,
                                                      const fs::path& to) {
  VLA_ASSIGN_OR_RETURN(const std::string starter, StarterOf(family));
  if (Exists(to)) {
    return absl::AlreadyExistsError(
        to.string() + " exists already; choose another file with --to");
  }
  VLA_ASSIGN_OR_RETURN(const auto dataset,
                       OpenSelection(root, {}, DatasetKey(0)));
  std::vector<std::string> warnings;
  const int64_t second =
      std::clamp(std::lround(dataset->contents().fps()), 4L, 100L);
  VLA_RETURN_IF_ERROR(WriteFileAtomically(
      to,
      absl::StrCat(
          "# `vlactl data preview FILE` draws what the model will see, and\n"
          "# `vlactl submit FILE --watch` trains it.\n",
          DataSection(*dataset).Write(path, warnings), "\n",
          absl::StrReplaceAll(starter, {{"{second}", absl::StrCat(second)}}),
          "\nresources:\n"
          "  # Processes, each on a GPU or a share of the cores.\n"
          "  ranks: 1\n")));

  // The file stays only if training would open it.
  absl::Cleanup remove = [&] { RemoveAll(to).IgnoreError(); };
  VLA_ASSIGN_OR_RETURN(v1::Job job, ReadJobFile(to));
  job.mutable_data()->mutable_datasets(0)->set_path(root);
  VLA_ASSIGN_OR_RETURN(const auto data, JobData::Open(WithDefaults(job)));
  std::move(remove).Cancel();
  std::ranges::copy(data->warnings(), std::back_inserter(warnings));
  return warnings;
}

}  // namespace vla
