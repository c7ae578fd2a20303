#include "worker/preflight/starter.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"
#include "common/job/datasets.h"
#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "worker/data/job_data.h"
#include "worker/data/selection.h"
#include "worker/models/model.h"
#include "worker/preflight/data_section.h"
#include "worker/rooms/scene_file.h"

namespace vla {
namespace {

// Of `{height}` and `{width}`.
constexpr int kViewMultiple = 32;
constexpr double kLongestView = 128;

// By family.
std::map<std::string, std::string> Starters() {
  return {
#include "starters.inc"
  };
}

v1::Job JobOfFamily(const std::string& family) {
  v1::Job job;
  v1::ModelSettings& model = *job.mutable_model();
  v1::ModelSettings::GetReflection()->MutableMessage(
      &model, v1::ModelSettings::descriptor()->FindFieldByName(family));
  return WithDefaults(std::move(job));
}

bool NeedsNoRobot(const std::string& family) {
  const v1::Job job = JobOfFamily(family);
  v1::DataProfile offered;
  offered.add_datasets()->set_conversations(true);
  const absl::StatusOr<DataNeeds> needs = FamilyOf(job).Needs(job, offered);
  return needs.ok() && needs->takes_conversations;
}

absl::StatusOr<std::string> ChooseFamily(const std::string& wanted,
                                         bool conversations) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(wanted),
                                               {{"-", "_"}, {".", ""}});
  std::vector<std::string> suitable;
  for (const auto& [family, starter] : Starters()) {
    if (NeedsNoRobot(family) != conversations) continue;
    if (wanted.empty() || family == name) return family;
    suitable.push_back(family);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "--model: there is no family ", Quoted(wanted), " for ",
      conversations ? "conversations or rooms alone" : "a robot's episodes",
      "; choose ", absl::StrJoin(suitable, " or ")));
}

bool HoldsRooms(const fs::path& root) {
  if (Exists(root / "scenes")) return true;
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(root, ignored),
                             [](const fs::directory_entry& entry) {
                               return entry.path().extension() == ".json" &&
                                      rooms::ReadScene(entry).ok();
                             });
}

std::string FillIn(const std::string& starter,
                   const v1::DatasetProfile& contents) {
  const auto first =
      std::ranges::find_if(contents.features(), &v1::Feature::has_camera);
  const v1::Feature::Camera size = first == contents.features().end()
                                       ? v1::Feature::Camera()
                                       : first->camera();
  const double scale =
      std::min(1.0, kLongestView / std::max({1, size.height(), size.width()}));
  const auto rounded = [&](int side) {
    return absl::StrCat(
        kViewMultiple *
        std::max(1L, std::lround(scale * side / kViewMultiple)));
  };
  return absl::StrReplaceAll(
      starter, {{"{second}", absl::StrCat(std::clamp(
                                 std::lround(contents.fps()), 4L, 100L))},
                {"{height}", rounded(size.height())},
                {"{width}", rounded(size.width())}});
}

// Its `data`, `model` and `train`.
absl::StatusOr<std::string> SectionsFor(const fs::path& root,
                                        const std::string& path,
                                        const std::string& wanted,
                                        std::vector<std::string>& warnings) {
  v1::DatasetSettings settings;
  settings.set_path(path);
  if (HoldsRooms(root)) settings.mutable_rooms();
  VLA_ASSIGN_OR_RETURN(const std::string family,
                       ChooseFamily(wanted, HoldsConversations(settings)));
  const std::string starter = Starters().at(family);
  if (settings.has_rooms())
    return absl::StrCat(RoomsSection(path, Exists(root / "splits")), "\n",
                        starter);
  if (HoldsConversations(settings))
    return absl::StrCat(ChatsSection(path), "\n", starter);
  VLA_ASSIGN_OR_RETURN(const auto dataset,
                       OpenSelection(root, {}, DatasetKey(0)));
  const bool with_image_size = !FamilyOf(JobOfFamily(family)).SizesPictures();
  return absl::StrCat(RobotSection(*dataset, path, with_image_size, warnings),
                      "\n", FillIn(starter, dataset->contents()));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteStarter(const fs::path& root,
                                                      const std::string& path,
                                                      const std::string& family,
                                                      const fs::path& to) {
  std::vector<std::string> warnings;
  VLA_ASSIGN_OR_RETURN(const std::string sections,
                       SectionsFor(root, path, family, warnings));
  VLA_RETURN_IF_ERROR(WriteFileAtomically(
      to,
      absl::StrCat(
          "# `vlactl data preview FILE` draws what the model will see, and\n"
          "# `vlactl submit FILE --watch` trains it.\n",
          sections,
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
