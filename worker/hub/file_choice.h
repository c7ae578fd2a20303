// Which of a repository's files a job needs.
#ifndef VLA_WORKER_HUB_FILE_CHOICE_H_
#define VLA_WORKER_HUB_FILE_CHOICE_H_

#include <string>
#include <vector>

#include "proto/rules.pb.h"
#include "worker/hub/listing.h"

namespace vla {

// `subpath` is a file, a folder, or empty. Of sharded weights this gives the
// index, which names the rest. NotFound if there is nothing at `subpath`.
absl::StatusOr<std::vector<std::string>> ChooseFiles(const Listing& listing,
                                                     const std::string& subpath,
                                                     v1::Rule::Contents holds);

}  // namespace vla

#endif  // VLA_WORKER_HUB_FILE_CHOICE_H_
