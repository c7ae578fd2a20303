#include "worker/preflight/data_section.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "nlohmann/json.hpp"
#include "worker/models/needs.h"

namespace vla {
namespace {

constexpr int kLongestSide = 320;
constexpr int kLeastEpisodesForValidation = 5;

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

class DataSection {
 public:
  DataSection(const Dataset& dataset, bool with_image_size)
      : contents_(dataset.contents()),
        episodes_(dataset.episodes()),
        with_image_size_(with_image_size) {}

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
    if (with_image_size_) {
      Line("  # Height and width of every picture. Smaller ones train faster.");
      Line("  image_size: [", std::max(1L, std::lround(scale * size.height())),
           ", ", std::max(1L, std::lround(scale * size.width())), "]");
    }
    Line("  # augmentation: {brightness: 0.2, contrast: 0.2, crop: 0.1}");
  }

  const v1::DatasetProfile& contents_;
  const std::vector<Episode>& episodes_;
  bool with_image_size_;
  std::vector<std::string> taken_;
  std::string text_;
};

}  // namespace

std::string RobotSection(const Dataset& dataset, const std::string& path,
                         bool with_image_size,
                         std::vector<std::string>& warnings) {
  return DataSection(dataset, with_image_size).Write(path, warnings);
}

std::string ChatsSection(const std::string& path) {
  return absl::StrCat(
      "data:\n  datasets:\n"
      "    # A conversation on each line.\n"
      "    - path: ",
      YamlText(path),
      "\n"
      "  # Lines that training leaves out, to measure it on.\n"
      "  validation_fraction: 0.1\n");
}

std::string RoomsSection(const std::string& path, bool has_splits) {
  return absl::StrCat(
      "data:\n  datasets:\n"
      "    - path: ",
      YamlText(path),
      "\n"
      "      rooms:\n"
      "        # Or one type, such as bedroom.\n"
      "        room_type: all\n"
      "        # augment: true\n",
      has_splits
          ? "  # The files in splits/ say which rooms training leaves out.\n"
          : "  # Rooms that training leaves out, to measure it on.\n"
            "  validation_fraction: 0.1\n");
}

}  // namespace vla
