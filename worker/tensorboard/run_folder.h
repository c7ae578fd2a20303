// Where a job's event files lie. To TensorBoard each folder is a run, whose
// name is its path and whose files are read in the order of their names.
#ifndef VLA_WORKER_TENSORBOARD_RUN_FOLDER_H_
#define VLA_WORKER_TENSORBOARD_RUN_FOLDER_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/base/files.h"

namespace vla::tensorboard {

inline constexpr std::string_view kFilePrefix = "events.out.tfevents.";

// Sorts by the attempt, where the usual time would depend on hosts' clocks.
std::string AttemptFileName(int attempt);

// The names in `folder` that start with `prefix`, sorted.
std::vector<std::string> NamesStartingWith(const fs::path& folder,
                                           std::string_view prefix);

// The names of the attempts' files in `folder`, oldest first.
std::vector<std::string> AttemptFilesIn(const fs::path& folder);

// `name` as one part of a path, and one that TensorBoard takes for a folder.
std::string FolderName(std::string_view name);

// The run of a job's steps, which may be missing as yet. It has the job's
// name, or the one that an earlier attempt had.
fs::path TrainingFolder(const fs::path& job_folder, std::string_view job_name);

}  // namespace vla::tensorboard

#endif  // VLA_WORKER_TENSORBOARD_RUN_FOLDER_H_
