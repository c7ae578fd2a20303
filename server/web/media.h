#ifndef VLA_SERVER_WEB_MEDIA_H_
#define VLA_SERVER_WEB_MEDIA_H_

#include <string>

#include "absl/status/statusor.h"
#include "proto/coordinator.pb.h"
#include "server/web/http.h"

namespace vla {

// One of the files that the evaluation lists. Workers make those lists and
// users' commands fill the folders, so it takes only a plain file below the
// job's folder, by no symbolic link, and never of a type that a browser runs.
absl::StatusOr<HttpResponse> OpenMedia(const v1::JobStatus& job,
                                       const v1::Evaluation& evaluation,
                                       const std::string& name);

}  // namespace vla

#endif  // VLA_SERVER_WEB_MEDIA_H_
