// Reading meta/info.json.
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/data/lerobot_layout.h"
#include "worker/data/records.h"

namespace vla {
namespace {

// Releases of LeRobot have kept a video's details under different keys.
const Record& Detail(const Record& feature, std::string_view name) {
  for (const char* section : {"info", "video_info"}) {
    for (const std::string& key :
         {absl::StrCat("video.", name), std::string(name)}) {
      const Record& value = ValueAt(ValueAt(feature, section), key);
      if (!value.is_null()) return value;
    }
  }
  return ValueAt(feature, name);
}

// Writers give a list, or wrap one in a list or an object. None unless they can
// tell the elements apart.
std::vector<std::string> ElementNames(const Record& feature) {
  constexpr size_t kMaxNameBytes = 64;
  const Record* list = &ValueAt(feature, "names");
  if (list->size() == 1 && list->front().is_array()) list = &list->front();
  if (!list->is_array()) return {};
  std::vector<std::string> names;
  for (const Record& name : *list) {
    if (!name.is_string()) return {};
    names.push_back(Printable(name.get<std::string>()));
    if (names.back().empty() || names.back().size() > kMaxNameBytes) return {};
  }
  if (std::set(names.begin(), names.end()).size() < names.size()) return {};
  return names;
}

std::string TypeOf(const std::string& name, const Record& feature) {
  const std::string type = absl::AsciiStrToLower(
      absl::StripAsciiWhitespace(TextAt(feature, "dtype")));
  // Or a slip in the type would hide a camera's videos.
  const bool filmed = type != "image" &&
                      (!Detail(feature, "codec").is_null() ||
                       (type.empty() && name.starts_with("observation.image")));
  return filmed ? "video" : type;
}

LeRobotInfo::Feature ReadFeature(const std::string& name, const Record& entry) {
  LeRobotInfo::Feature feature = {
      .name = name,
      .type = TypeOf(name, entry),
      .element_names = ElementNames(entry),
      .depth = Detail(entry, "is_depth_map") == true};
  for (const Record& size : ValueAt(entry, "shape")) {
    if (size.is_number_integer()) feature.shape.push_back(size.get<int64_t>());
  }
  if (const Record& codec = Detail(entry, "codec"); codec.is_string())
    feature.codec = absl::AsciiStrToLower(codec.get<std::string>());
  return feature;
}

absl::Status Read(const Record& record, LeRobotInfo& info) {
  const Record& version = ValueAt(record, "codebase_version");
  if (!version.is_null()) {
    const std::string text = absl::AsciiStrToLower(
        version.is_string() ? version.get<std::string>() : version.dump());
    info.version = absl::StrCat(
        "v", absl::StripPrefix(absl::StripAsciiWhitespace(text), "v"));
    if (const std::string major =
            info.version.substr(0, info.version.find('.'));
        major != "v2" && major != "v3")
      return BadKey("codebase_version",
                    "v2.0, v2.1 or v3.0, not " + Quoted(text));
  }
  info.robot = TextAt(record, "robot_type");
  info.fps = NumberAt(record, "fps");
  if (!ValueAt(record, "fps").is_null() &&
      (!std::isfinite(info.fps) || info.fps <= 0))
    return BadKey("fps", "a positive number");
  if (const int64_t size = CountAt(record, "chunks_size").value_or(0); size > 0)
    info.chunk_size = size;
  info.data_path = TextAt(record, "data_path");
  info.video_path = TextAt(record, "video_path");
  for (const char* key : {"total_episodes", "total_frames"}) {
    if (const auto total = CountAt(record, key)) info.totals[key] = *total;
  }
  // Without them, nothing would tell that there are videos.
  const Record& features = ValueAt(record, "features");
  if (!features.is_object()) return BadKey("features", "an object");
  for (const auto& [name, entry] : features.items())
    info.features.push_back(ReadFeature(name, entry));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LeRobotInfo> ReadLeRobotInfo(const fs::path& root) {
  LeRobotInfo info;
  info.path = root / "meta" / "info.json";
  if (!Exists(root)) {
    return absl::NotFoundError(absl::StrCat(
        "there is no data set at ", root.string(), "; give its folder"));
  }
  if (!Exists(info.path) && Exists(root / "scenes")) {
    return absl::NotFoundError(
        root.string() +
        " holds rooms, which only a job with `rooms: {}` in its data set "
        "reads; `vlactl init` writes one");
  }
  if (!Exists(info.path)) {
    return absl::NotFoundError(
        root.string() +
        " has no meta/info.json, so is not a LeRobot data set; give the folder "
        "that holds meta/ and data/, or CALVIN's training/, or data.mdb");
  }
  VLA_ASSIGN_OR_RETURN(const Record record, ReadRecord(info.path));
  VLA_RETURN_IF_ERROR(WithContext(Read(record, info), info.path.string()));
  return info;
}

}  // namespace vla
