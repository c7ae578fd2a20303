#include "worker/tensorboard/evaluation_run.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <ranges>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "worker/tensorboard/event_records.h"
#include "worker/tensorboard/run_folder.h"

namespace vla::tensorboard {
namespace {

// Of all the pictures of one result.
constexpr int64_t kMaxPictureBytes = 64'000'000;
constexpr auto kPictureEndings =
    std::to_array<std::string_view>({".png", ".jpg", ".jpeg", ".gif"});

// A suite's files, each of which has one result.
class ResultFiles {
 public:
  explicit ResultFiles(fs::path folder) : folder_(std::move(folder)) {
    for (const std::string& name : NamesStartingWith(folder_, kFilePrefix)) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(name.substr(kFilePrefix.size()), "-step-");
      int64_t number = 0;
      int64_t step = 0;
      if (!absl::SimpleAtoi(parts.first, &number) ||
          !absl::SimpleAtoi(parts.second, &step))
        continue;
      last_number_ = number;
      newest_[step] = folder_ / name;
    }
  }

  absl::Status Add(int64_t step, std::string_view records) {
    VLA_RETURN_IF_ERROR(MakeFolders(folder_));
    VLA_ASSIGN_OR_RETURN(FileWriter file, FileWriter::Create(NextPath(step)));
    VLA_RETURN_IF_ERROR(file.Append(records));
    // That file voids the later steps, so theirs must follow it once more. The
    // old names stay, as a running TensorBoard cannot get past a missing file.
    for (const auto& [later, path] :
         std::ranges::subrange(newest_.upper_bound(step), newest_.end())) {
      const fs::path again = NextPath(later);
      std::error_code error;
      fs::create_hard_link(path, again, error);
      if (error) fs::copy_file(path, again, error);
      if (error)
        return absl::ErrnoToStatus(error.value(),
                                   "cannot write " + again.string());
    }
    return file.Sync();
  }

 private:
  fs::path NextPath(int64_t step) {
    return folder_ /
           absl::StrFormat("%s%09d-step-%d", kFilePrefix, ++last_number_, step);
  }

  const fs::path folder_;
  int64_t last_number_ = 0;
  // By step.
  std::map<int64_t, fs::path> newest_;
};

// Goes on after a picture that it cannot add, and returns the first error.
absl::Status AddPictures(const fs::path& folder,
                         const v1::EvaluationResult& result,
                         const std::string& prefix, Summary& summary) {
  absl::Status status;
  int64_t room = kMaxPictureBytes;
  for (const std::string& name : result.media()) {
    if (std::ranges::none_of(kPictureEndings, [&](std::string_view ending) {
          return absl::EndsWithIgnoreCase(name, ending);
        }))
      continue;
    absl::StatusOr<std::string> file = ReadFile(folder / name, room);
    if (file.ok()) {
      room -= std::ssize(*file);
      AddPicture(prefix + name, *std::move(file), summary);
    } else if (absl::IsInvalidArgument(file.status())) {
      status.Update(absl::ResourceExhaustedError(
          absl::StrCat(Quoted(name), " would take the result's pictures over ",
                       FormatBytes(kMaxPictureBytes))));
    } else {
      status.Update(file.status());
    }
  }
  return status;
}

}  // namespace

absl::Status WriteEvaluation(const v1::Assignment& assignment,
                             const v1::EvaluationResult& result,
                             absl::Time time) {
  const v1::Assignment::Evaluation& evaluation = assignment.evaluation();
  const int64_t step = evaluation.checkpoint().step();
  const std::string prefix = absl::StrCat("eval/", evaluation.suite(), "/");
  Summary summary;
  for (const auto& [name, value] :
       std::map(result.values().begin(), result.values().end()))
    AddScalar(prefix + name, value, summary);
  absl::Status pictures =
      AddPictures(evaluation.folder(), result, prefix, summary);

  // The job was removed while this waited for the disk.
  if (!Exists(assignment.checkpoint_dir())) return absl::OkStatus();
  ResultFiles files(
      TrainingFolder(assignment.checkpoint_dir(), assignment.job().name()) /
      FolderName(evaluation.suite()));
  VLA_RETURN_IF_ERROR(
      files.Add(step, OpeningRecords(step, time) +
                          SummaryRecord(std::move(summary), step, time)));
  return pictures;
}

}  // namespace vla::tensorboard
