// The config.json files of transformers and diffusers, as Protobuf messages.
#ifndef VLA_WORKER_MODELS_HF_CONFIG_H_
#define VLA_WORKER_MODELS_HF_CONFIG_H_

#include <string>
#include <string_view>

#include "common/base/files.h"
#include "google/protobuf/message.h"
#include "nlohmann/json.hpp"

namespace vla::hf {

using Json = nlohmann::ordered_json;

// Null if the key is missing, or `object` is no object.
const Json& Member(const Json& object, std::string_view key);

// Sets a number, a flag or a list of numbers within the bounds of its rule.
// Null changes nothing. Errors here and below name the key.
absl::Status ReadField(const Json& value, std::string_view field,
                       google::protobuf::Message& message);
// The same for every such field, from the keys of `object`.
absl::Status ReadFields(const Json& object, google::protobuf::Message& message);

// For a key that would change the model in a way that we lack.
absl::Status ExpectIfGiven(const Json& object, std::string_view key,
                           const Json& supported);

// Refuses a `value` of `key` that is no multiple of `unit`, which is `what`.
absl::Status CheckMultiple(std::string_view key, int value,
                           std::string_view what, int unit);

// Errors name the file.
absl::StatusOr<Json> ReadConfigFile(const fs::path& path);
// The numbers, flags and lists of numbers that `message` has.
Json FieldsAsJson(const google::protobuf::Message& message);
// As a file's text.
std::string Dump(const Json& json);

}  // namespace vla::hf

#endif  // VLA_WORKER_MODELS_HF_CONFIG_H_
