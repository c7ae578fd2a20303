// Paths on the Hugging Face Hub: hf://[datasets/]OWNER/NAME[@REVISION][/PATH].
#ifndef VLA_COMMON_JOB_HUB_PATH_H_
#define VLA_COMMON_JOB_HUB_PATH_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/job/schema.h"

namespace vla {

bool IsHubPath(std::string_view text);

// Whether it is relative, and has no part that is empty, "." or "..".
bool IsPlainRelativePath(std::string_view path);

struct HubPath {
  // Unless the text says "datasets/" or "models/", `holds` decides which it is.
  // The error continues a sentence that begins with the key.
  static absl::StatusOr<HubPath> Parse(std::string_view text,
                                       v1::Rule::Contents holds);
  std::string ToString() const;

  bool dataset = false;
  // OWNER/NAME.
  std::string repository;
  // A branch, a tag or a commit.
  std::string revision = "main";
  // A file or a folder in it; empty for the whole.
  std::string subpath = {};
};

// Calls `visit` for each key of `job` that has an hf:// path, which it may
// change, or empty to remove the key. Stops at the first error, and puts the
// key before it.
absl::Status ForEachHubPath(
    Message& job,
    absl::FunctionRef<absl::Status(v1::Rule::Contents holds, std::string& path)>
        visit);

}  // namespace vla

#endif  // VLA_COMMON_JOB_HUB_PATH_H_
