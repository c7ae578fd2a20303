#include <algorithm>
#include <set>

#include "common/base/text.h"
#include "worker/data/lerobot_dataset.h"
#include "worker/draw/png.h"
#include "worker/inspect/inspect.h"

namespace vla {
namespace {

absl::StatusOr<std::string> ChooseCamera(const fs::path& root,
                                         const StoredDataset& dataset,
                                         const std::string& key) {
  std::vector<std::string> all;
  for (const v1::Feature& feature : dataset.contents().features()) {
    if (feature.has_camera()) all.push_back(feature.name());
  }
  // Those whose videos are damaged too.
  if (const LeRobotDataset* lerobot = AsLeRobot(dataset)) {
    for (const std::string& name : lerobot->layout().filmed) {
      if (std::ranges::count(all, name) == 0) all.push_back(name);
    }
  }
  if (all.empty()) {
    VLA_RETURN_IF_ERROR(dataset.findings().Verdict());
    return absl::NotFoundError(root.string() + " has no camera");
  }
  const auto alias = std::ranges::find(dataset.aliases(), key, &Alias::name);
  std::vector<std::string> fitting;
  for (const std::string& name : all) {
    if (name == key ||
        (alias != dataset.aliases().end() && alias->feature == name))
      return name;
    if (key.empty() || name.ends_with("." + key)) fitting.push_back(name);
  }
  if (fitting.size() == 1) return fitting[0];
  return absl::NotFoundError(
      absl::StrCat(fitting.empty() ? "there is no camera " + Quoted(key)
                                   : "there are several cameras",
                   "; give --camera one of ", Listed(all)));
}

// With every camera, though some may be damaged.
absl::StatusOr<std::string> FindCamera(const fs::path& root,
                                       const FramePlace& place) {
  std::set<int64_t> listed;
  const Wanted wanted = {.episode = [&](int64_t index) {
    listed.insert(index);
    return index == place.episode;
  }};
  VLA_ASSIGN_OR_RETURN(const auto dataset,
                       StoredDataset::OpenAsItIs(root, wanted));
  if (!listed.empty() && !listed.contains(place.episode) &&
      absl::IsFailedPrecondition(dataset->findings().Verdict())) {
    return absl::NotFoundError(
        absl::StrCat(root.string(), " has no episode ", place.episode, ", but ",
                     Numbered("episode", {listed.begin(), listed.end()})));
  }
  return ChooseCamera(root, *dataset, place.camera);
}

absl::Status WriteImage(const ImageView& image, const fs::path& to) {
  std::vector<uint8_t> rgb;
  for (ptrdiff_t y = 0; y < image.height; ++y) {
    const uint8_t* row = image.pixels + y * image.bytes_per_row;
    rgb.insert(rgb.end(), row, row + ptrdiff_t{3} * image.width);
  }
  return WritePng(rgb, image.width, to);
}

}  // namespace

absl::StatusOr<Record> WriteFrame(const fs::path& root, const FramePlace& place,
                                  const fs::path& to) {
  VLA_ASSIGN_OR_RETURN(const std::string camera, FindCamera(root, place));
  const Wanted wanted = {
      [&](int64_t index) { return index == place.episode; },
      [&](const std::string& name) { return name == camera; }};
  VLA_ASSIGN_OR_RETURN(const auto dataset, OpenDataset(root, wanted));
  if (const int64_t length = dataset->episodes()[0].length;
      place.frame < 0 || place.frame >= length) {
    return absl::OutOfRangeError(absl::StrCat("episode ", place.episode,
                                              " has no frame ", place.frame,
                                              ", but frames 0-", length - 1));
  }
  const auto reader = dataset->NewFrameReader();
  VLA_ASSIGN_OR_RETURN(const ImageView image,
                       reader->Read(camera, 0, place.frame));
  VLA_RETURN_IF_ERROR(WriteImage(image, to));
  return Record{{"path", to.string()},      {"camera", camera},
                {"episode", place.episode}, {"frame", place.frame},
                {"height", image.height},   {"width", image.width}};
}

}  // namespace vla
