// Reading a job from YAML.
#ifndef VLA_COMMON_JOB_JOB_FILE_H_
#define VLA_COMMON_JOB_JOB_FILE_H_

#include <string>
#include <vector>

#include <string_view>
#include "absl/functional/function_ref.h"
#include "common/base/files.h"
#include "common/job/schema.h"
#include "proto/job.pb.h"

namespace vla {

// Reads the file, applies each KEY=VALUE of `overrides`, and checks the result.
// Relative paths start at the file's folder, or in an override at the current
// one. Defaults are left unset, but for those that come from the file's path.
//
// An error has a printable line for each problem: "FILE:LINE: KEY: remedy".
absl::StatusOr<v1::Job> ReadJobFile(
    const fs::path& path, const std::vector<std::string>& overrides = {});

// The same, with a job for each of `variants`, whose KEY=VALUE come from
// --sweep and are applied last. Reads the file once.
absl::StatusOr<std::vector<v1::Job>> ReadJobVariants(
    const fs::path& path, const std::vector<std::string>& overrides,
    const std::vector<std::vector<std::string>>& variants);

// The same for a job that was read before. Relative paths start at `folder`.
absl::StatusOr<v1::Job> ReviseJob(v1::Job job,
                                  const std::vector<std::string>& overrides,
                                  const fs::path& folder);

// How errors speak of a file.
struct FileKind {
  // Such as "job".
  std::string_view name;
  // What is expected at its top.
  std::string_view contents;
};

// Reads any other message that has rules, with the same errors. `check` gives
// further problems of `settings`, once those rules hold.
absl::Status ReadSettingsFile(const fs::path& path, const FileKind& kind,
                              Message& settings,
                              absl::FunctionRef<std::vector<Problem>()> check);

}  // namespace vla

#endif  // VLA_COMMON_JOB_JOB_FILE_H_
