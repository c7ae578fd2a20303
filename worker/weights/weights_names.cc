#include "worker/weights/weights_names.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace vla {
namespace {

using Names = std::vector<std::string>;

// In the order in which transformers and diffusers prefer them.
constexpr auto kUsualNames = std::to_array<std::string_view>(
    {"model.safetensors", "model.safetensors.index.json",
     "diffusion_pytorch_model.safetensors",
     "diffusion_pytorch_model.safetensors.index.json", "pytorch_model.bin",
     "pytorch_model.bin.index.json", "diffusion_pytorch_model.bin",
     "diffusion_pytorch_model.bin.index.json"});
constexpr auto kSafetensors = std::to_array<std::string_view>({".safetensors"});
constexpr auto kTorch =
    std::to_array<std::string_view>({".bin", ".pt", ".pth", ".ckpt"});
constexpr auto kForeign = std::to_array<std::string_view>(
    {".h5", ".msgpack", ".onnx", ".onnx_data", ".ot", ".gguf", ".tflite",
     ".mlmodel", ".pb", ".distcp"});

bool EndsInAny(std::string_view name,
               std::span<const std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) {
    return absl::EndsWithIgnoreCase(name, ending);
  });
}

// Those that are named STEM-00001-of-0000N.ENDING and so on, if all N are
// there.
Names NumberedShards(const Names& names) {
  for (const std::string& first : names) {
    const size_t place = first.find("-00001-of-");
    if (place == std::string::npos) continue;
    Names shards;
    for (std::string next = first; std::ranges::binary_search(names, next);) {
      shards.push_back(next);
      next.replace(place + 1, 5, absl::StrFormat("%05d", shards.size() + 1));
    }
    if (absl::StrContains(first, absl::StrFormat("-of-%05d.", shards.size())))
      return shards;
  }
  return {};
}

bool StaysInside(const fs::path& name) {
  return !name.empty() && name.is_relative() &&
         !absl::StrContains(name.native(), '\0') &&
         std::ranges::count(name, fs::path("..")) == 0;
}

}  // namespace

bool IsShardIndex(std::string_view name) {
  return absl::EndsWithIgnoreCase(name, ".index.json");
}

bool LooksLikeWeights(std::string_view name) {
  return IsShardIndex(name) || EndsInAny(name, kSafetensors) ||
         EndsInAny(name, kTorch) || EndsInAny(name, kForeign);
}

absl::StatusOr<Names> ChooseWeights(Names names) {
  std::ranges::sort(names);
  for (const std::string_view usual : kUsualNames) {
    if (std::ranges::binary_search(names, usual))
      return Names{std::string(usual)};
  }
  for (const auto endings : {std::span<const std::string_view>(kSafetensors),
                             std::span<const std::string_view>(kTorch)}) {
    Names found;
    std::ranges::copy_if(
        names, std::back_inserter(found),
        [&](const std::string& name) { return EndsInAny(name, endings); });
    if (found.empty()) continue;
    if (Names shards = NumberedShards(found); !shards.empty()) return shards;
    const bool sharded = absl::StrContains(found[0], "-of-0");
    if (found.size() == 1 && !sharded) return found;
    found.resize(std::min<size_t>(found.size(), 8));
    return absl::InvalidArgumentError(absl::StrCat(
        "it has ", Printable(absl::StrJoin(found, ", ")),
        sharded ? ", which are not all of the shards; copy the rest"
                : "; give the path of the one to load"));
  }
  if (std::ranges::binary_search(names, "pretrained_model")) {
    return absl::NotFoundError(
        "LeRobot keeps the weights one folder down; add /pretrained_model");
  }
  if (std::ranges::binary_search(names, "model_index.json")) {
    return absl::NotFoundError(
        "diffusers keeps each part in a folder of its own; add /transformer, "
        "/vae or the like");
  }
  return absl::NotFoundError(
      "it has no weights: no model.safetensors, and no other .safetensors, "
      ".bin, .pt, .pth or .ckpt file");
}

absl::StatusOr<std::map<std::string, std::string>> ReadShardIndex(
    const fs::path& path) {
  const auto bad = [&](std::string_view why) {
    return absl::DataLossError(
        absl::StrCat(path.string(), " is not a sound index of shards: ", why));
  };
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 100'000'000));
  const absl::StatusOr<nlohmann::json> index = ParseLargeJson(text);
  if (!index.ok()) return bad(Printable(index.status().message()));
  const auto map = index->find("weight_map");
  if (map == index->end() || !map->is_object())
    return bad("it has no weight_map");
  std::map<std::string, std::string> shards;
  std::set<std::string> files;
  for (const auto& [name, file] : map->items()) {
    if (!file.is_string()) return bad(Quoted(name) + " has no file's name");
    const auto& shard = file.get_ref<const std::string&>();
    if (!StaysInside(shard))
      return bad(Quoted(shard) + " is outside the index's folder");
    shards[name] = *files.insert(fs::path(shard).lexically_normal()).first;
  }
  if (shards.size() > kMaxTensors || files.size() > kMaxShards) {
    return bad(absl::StrCat("it exceeds the limits of ", kMaxTensors,
                            " tensors and ", kMaxShards, " shards"));
  }
  return shards;
}

}  // namespace vla
