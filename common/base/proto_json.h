// Protobuf messages as JSON files, under their fields' own names.
#ifndef VLA_COMMON_BASE_PROTO_JSON_H_
#define VLA_COMMON_BASE_PROTO_JSON_H_

#include <string>

#include "common/base/files.h"
#include "google/protobuf/message.h"

namespace vla {

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message);

absl::Status WriteJsonFile(const fs::path& path,
                           const google::protobuf::Message& message);

// Skips keys that `message` does not have.
absl::Status ReadJsonFile(const fs::path& path,
                          google::protobuf::Message& message);

}  // namespace vla

#endif  // VLA_COMMON_BASE_PROTO_JSON_H_
