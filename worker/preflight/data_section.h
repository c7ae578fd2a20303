#ifndef VLA_WORKER_PREFLIGHT_DATA_SECTION_H_
#define VLA_WORKER_PREFLIGHT_DATA_SECTION_H_

#include <string>
#include <vector>

#include "worker/data/dataset.h"

namespace vla {

// Each writes the `data` section of a new job file, with comments, for a data
// set that the file calls `path`.

// Adds a warning for each guess.
std::string RobotSection(const Dataset& dataset, const std::string& path,
                         bool with_image_size,
                         std::vector<std::string>& warnings);
std::string ChatsSection(const std::string& path);
std::string RoomsSection(const std::string& path, bool has_splits);

}  // namespace vla

#endif  // VLA_WORKER_PREFLIGHT_DATA_SECTION_H_
