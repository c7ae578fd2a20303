#include "common/base/proto_json.h"

#include "google/protobuf/json/json.h"

namespace vla {

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  VLA_RETURN_IF_ERROR(
      google::protobuf::json::MessageToJsonString(message, &json, options));
  return json;
}

absl::Status WriteJsonFile(const fs::path& path,
                           const google::protobuf::Message& message) {
  VLA_ASSIGN_OR_RETURN(const std::string json, ToJson(message));
  return WriteFileAtomically(path, json);
}

absl::Status ReadJsonFile(const fs::path& path,
                          google::protobuf::Message& message) {
  VLA_ASSIGN_OR_RETURN(const std::string json, ReadFile(path, 256 << 20));
  return ParseJson(json, path.string(), message);
}

absl::Status ParseJson(std::string_view json, std::string_view name,
                       google::protobuf::Message& message) {
  google::protobuf::json::ParseOptions options;
  options.ignore_unknown_fields = true;
  absl::Status status =
      google::protobuf::json::JsonStringToMessage(json, &message, options);
  if (status.ok()) return status;
  return absl::DataLossError(
      absl::StrCat(name, " is damaged: ", status.message()));
}

}  // namespace vla
