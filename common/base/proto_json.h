// Protobuf messages as JSON files, under their fields' own names.
#ifndef VLA_COMMON_BASE_PROTO_JSON_H_
#define VLA_COMMON_BASE_PROTO_JSON_H_

#include <string>
#include <string_view>

#include "common/base/files.h"
#include "google/protobuf/message.h"

namespace vla {

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message);

absl::Status WriteJsonFile(const fs::path& path,
                           const google::protobuf::Message& message);

// These skip keys that `message` does not have. `name` is for errors.
absl::Status ParseJson(std::string_view json, std::string_view name,
                       google::protobuf::Message& message);
absl::Status ReadJsonFile(const fs::path& path,
                          google::protobuf::Message& message);

}  // namespace vla

#endif  // VLA_COMMON_BASE_PROTO_JSON_H_
