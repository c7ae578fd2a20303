#include "worker/rooms/split_file.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/data/python_values.h"
#include "worker/rooms/scene_file.h"

namespace vla::rooms {
namespace {

constexpr int64_t kMaxSplitFileBytes = 128 << 20;

// The texts, lists and dictionaries of a pickle, down to `depth`; the rest is
// null. Values can be shared, so every copy is paid for from `budget`.
nlohmann::json TextsOf(const PickleValue& value, int depth, int64_t& budget) {
  budget -= 64;
  if (depth < 0 || budget < 0) return nullptr;
  if (const auto text = AsText(value); text.ok()) {
    budget -= std::ssize(*text);
    return *text;
  }
  if (value.kind == PickleValue::Kind::kDict) {
    auto json = nlohmann::json::object();
    for (size_t i = 0; i + 1 < value.items.size() && budget >= 0; i += 2) {
      const PickleValue& key = *value.items[i];
      const std::string name = key.kind == PickleValue::Kind::kInteger
                                   ? absl::StrCat(key.integer)
                                   : AsText(key).value_or("");
      budget -= std::ssize(name);
      json[name] = TextsOf(*value.items[i + 1], depth - 1, budget);
    }
    return json;
  }
  const auto items = AsItems(value);
  if (!items.ok()) return nullptr;
  auto json = nlohmann::json::array();
  for (const PickleValue* item : *items)
    json.push_back(TextsOf(*item, depth - 1, budget));
  return json;
}

absl::StatusOr<nlohmann::json> ParseSplitPickle(std::string_view bytes) {
  VLA_ASSIGN_OR_RETURN(const Pickle pickle, ParsePlainData(bytes));
  int64_t budget = 2 * kMaxSplitFileBytes;
  nlohmann::json json = TextsOf(pickle.root(), 4, budget);
  if (budget < 0) return absl::InvalidArgumentError("it holds too much");
  return json;
}

absl::StatusOr<Example> ParseFrozen(const nlohmann::json& json) {
  for (const char* key : {"prompt", "sg_input", "sg_output_add"}) {
    if (!json.contains(key) || !json[key].is_string())
      return absl::InvalidArgumentError(absl::StrCat(key, " must be a text"));
  }
  Example example = {.request = json["prompt"]};
  VLA_ASSIGN_OR_RETURN(
      example.scene,
      WithContext(ParseScene(json["sg_input"].get<std::string>()), "sg_input"));
  VLA_ASSIGN_OR_RETURN(
      const nlohmann::json truth,
      WithContext(ParseLargeJson(json["sg_output_add"].get<std::string>()),
                  "sg_output_add"));
  VLA_ASSIGN_OR_RETURN(example.truth,
                       WithContext(ObjectFromJson(truth), "sg_output_add"));
  return example;
}

absl::Status AddFrozen(const nlohmann::json& by_name,
                       std::map<std::string, Room>& rooms) {
  absl::Status misshapen = absl::InvalidArgumentError(
      "test_instrs must map file names to seeds, and those to examples");
  if (!by_name.is_object()) return misshapen;
  for (const auto& [name, by_seed] : by_name.items()) {
    if (!by_seed.is_object()) return misshapen;
    const auto room = rooms.find(name);
    if (room == rooms.end()) continue;
    for (const auto& [key, example] : by_seed.items()) {
      int64_t seed = 0;
      if (!absl::SimpleAtoi(key, &seed)) return misshapen;
      VLA_ASSIGN_OR_RETURN(
          room->second.frozen[seed],
          WithContext(
              ParseFrozen(example),
              absl::StrCat("test_instrs[", Quoted(name), "][", seed, "]")));
    }
  }
  return absl::OkStatus();
}

absl::Status AddSplit(const nlohmann::json& names, Split split,
                      std::map<std::string, Room>& rooms) {
  const auto refuse = [&](std::string_view problem) {
    return absl::InvalidArgumentError(absl::StrCat(SplitName(split), problem));
  };
  if (!names.is_array()) return refuse(" must be a list of file names");
  for (const nlohmann::json& item : names) {
    if (!item.is_string()) return refuse(" must be a list of file names");
    const std::string name = item;
    if (name.empty() || absl::StrContains(name, '/') ||
        absl::StrContains(name, '\0'))
      return refuse(
          absl::StrCat(" has ", Quoted(name), "; give a file's bare name"));
    const Room& room = rooms.emplace(name, Room{name, split}).first->second;
    if (room.split != split) {
      return refuse(absl::StrCat(" and ", SplitName(room.split), " both have ",
                                 Quoted(name), "; keep it in one"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::map<std::string, Room>> ParseSplits(std::string_view bytes,
                                                        bool is_json) {
  VLA_ASSIGN_OR_RETURN(
      const nlohmann::json json,
      is_json ? ParseLargeJson(bytes) : ParseSplitPickle(bytes));
  std::map<std::string, Room> rooms;
  for (const Split split : {Split::kTrain, Split::kValidation, Split::kTest}) {
    if (const auto names = json.find(SplitName(split)); names != json.end())
      VLA_RETURN_IF_ERROR(AddSplit(*names, split, rooms));
  }
  if (rooms.empty()) {
    return absl::InvalidArgumentError(
        "it names no scene; list the files under train, val and test");
  }
  if (const auto frozen = json.find("test_instrs"); frozen != json.end())
    VLA_RETURN_IF_ERROR(AddFrozen(*frozen, rooms));
  return rooms;
}

}  // namespace

absl::StatusOr<std::map<std::string, Room>> ReadSplitFile(
    const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const std::string bytes,
                       ReadFile(path, kMaxSplitFileBytes));
  return WithContext(ParseSplits(bytes, path.extension() == ".json"),
                     path.string());
}

}  // namespace vla::rooms
