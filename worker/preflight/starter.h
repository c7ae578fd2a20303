#ifndef VLA_WORKER_PREFLIGHT_STARTER_H_
#define VLA_WORKER_PREFLIGHT_STARTER_H_

#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

// Writes a commented job file that trains `family` on the data set at `root`,
// which the file calls `path`: a robot's episodes, conversations or rooms. An
// empty `family` is the first by name for that kind. Returns warnings about the
// data set and the choices made. A failure leaves no file.
// REQUIRES: `to` does not exist.
absl::StatusOr<std::vector<std::string>> WriteStarter(const fs::path& root,
                                                      const std::string& path,
                                                      const std::string& family,
                                                      const fs::path& to);

}  // namespace vla

#endif  // VLA_WORKER_PREFLIGHT_STARTER_H_
