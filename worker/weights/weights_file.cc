#include "worker/weights/weights_file.h"

#include <algorithm>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "worker/weights/safetensors.h"
#include "worker/weights/torch_file.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

// By its content, since either format goes under the other's endings.
absl::StatusOr<StoredTensors> OpenSingle(const fs::path& path,
                                         const std::string& within) {
  VLA_ASSIGN_OR_RETURN(FileReader file, FileReader::Open(path));
  std::string start(std::min<int64_t>(file.size(), 32), '\0');
  VLA_RETURN_IF_ERROR(file.Read(0, start));
  if (start.starts_with("version https://git-lfs")) {
    return absl::DataLossError(path.string() +
                               " is a Git LFS pointer, and not the weights; "
                               "run `git lfs pull`");
  }
  const bool json_header = start.size() > 8 && start[8] == '{';
  const bool named_so = absl::EndsWithIgnoreCase(path.native(), ".safetensors");
  if (!json_header && (!named_so || start.starts_with("PK")))
    return OpenTorchFile(std::move(file), within);
  if (!within.empty()) {
    return absl::InvalidArgumentError(
        path.string() +
        " is a safetensors file, which has no dictionaries; remove `within`");
  }
  VLA_ASSIGN_OR_RETURN(const auto reader, SafetensorsReader::Open(path));
  return reader.tensors();
}

absl::StatusOr<StoredTensors> OpenIndexed(const fs::path& path,
                                          const std::string& within) {
  VLA_ASSIGN_OR_RETURN(const auto index, ReadShardIndex(path));
  const auto differs = [&](std::string_view how) {
    return absl::DataLossError(
        absl::StrCat(path.string(), " does not agree with its shards: ", how,
                     ". Are they from different saves?"));
  };
  std::set<std::string> shards;
  for (const auto& [name, shard] : index) shards.insert(shard);
  StoredTensors tensors;
  for (const std::string& shard : shards) {
    VLA_ASSIGN_OR_RETURN(
        StoredTensors own,
        WithContext(OpenSingle(path.parent_path() / shard, within),
                    "a shard of " + path.filename().string()));
    for (const auto& [name, tensor] : own) {
      const auto listed = index.find(name);
      if (listed == index.end() || listed->second != shard) {
        return differs(absl::StrCat(Quoted(shard), " has ", Quoted(name),
                                    ", which is not listed for it"));
      }
    }
    tensors.merge(own);
  }
  for (const auto& [name, shard] : index) {
    if (!tensors.contains(name))
      return differs(absl::StrCat(Quoted(shard), " lacks ", Quoted(name)));
  }
  return tensors;
}

absl::StatusOr<std::vector<std::string>> WeightsIn(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder, error))
    names.push_back(entry.path().filename());
  errno = error.value();
  if (error) return FileError("read", folder);
  return WithContext(ChooseWeights(std::move(names)), folder.string());
}

}  // namespace

absl::StatusOr<StoredTensors> OpenWeights(const fs::path& path,
                                          const std::string& within) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    return IsShardIndex(path.native()) ? OpenIndexed(path, within)
                                       : OpenSingle(path, within);
  }
  VLA_ASSIGN_OR_RETURN(const auto names, WeightsIn(path));
  return OpenTogether(path, names, within);
}

absl::StatusOr<StoredTensors> OpenTogether(
    const fs::path& folder, const std::vector<std::string>& names,
    const std::string& within) {
  if (names.size() > kMaxShards) {
    return absl::InvalidArgumentError(absl::StrCat(
        folder.string(), " exceeds the limit of ", kMaxShards, " shards"));
  }
  StoredTensors tensors;
  for (const std::string& name : names) {
    const auto open = IsShardIndex(name) ? OpenIndexed : OpenSingle;
    VLA_ASSIGN_OR_RETURN(StoredTensors own, open(folder / name, within));
    tensors.merge(own);
    if (!own.empty()) {
      return absl::DataLossError(absl::StrCat((folder / name).string(), " has ",
                                              Quoted(own.begin()->first),
                                              ", and so has another shard"));
    }
  }
  return tensors;
}

}  // namespace vla
