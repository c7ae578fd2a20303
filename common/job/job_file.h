// Reading a job from YAML.
#ifndef VLA_COMMON_JOB_JOB_FILE_H_
#define VLA_COMMON_JOB_JOB_FILE_H_

#include <string>
#include <vector>

#include "common/base/files.h"
#include "proto/job.pb.h"

namespace vla {

// Reads the file, applies each KEY=VALUE of `overrides`, and checks the result.
// Relative paths start at the file's folder, or in an override at the current
// one. Defaults are left unset, but for those that come from the file's path.
//
// An error has a printable line for each problem: "FILE:LINE: KEY: remedy".
absl::StatusOr<v1::Job> ReadJobFile(
    const fs::path& path, const std::vector<std::string>& overrides = {});

// The same for a job that was read before. Relative paths start at `folder`.
absl::StatusOr<v1::Job> ReviseJob(v1::Job job,
                                  const std::vector<std::string>& overrides,
                                  const fs::path& folder);

}  // namespace vla

#endif  // VLA_COMMON_JOB_JOB_FILE_H_
