#include "worker/weights/weights_writer.h"

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "worker/weights/torch_writer.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

at::ScalarType TypeOf(const StoredTensor& stored, const WeightsFormat& format) {
  return at::isFloatingType(stored.type()) ? format.type : stored.type();
}

// Of tensors that have only shapes and types.
std::vector<TensorMap> Distribute(const StoredTensors& weights,
                                  const std::vector<std::string>& names,
                                  const WeightsFormat& format) {
  std::vector<TensorMap> shards(1);
  int64_t filled = 0;
  for (const std::string& name : names) {
    const StoredTensor& stored = weights.at(name);
    const at::Tensor outline =
        at::empty({}, TypeOf(stored, format)).expand(stored.shape());
    const auto bytes = static_cast<int64_t>(outline.nbytes());
    if (filled > 0 && format.max_shard_bytes &&
        filled + bytes > *format.max_shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back()[name] = outline;
    filled += bytes;
  }
  return shards;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteWeights(
    const StoredTensors& weights, const std::vector<std::string>& names,
    const WeightsFormat& format, const fs::path& folder) {
  const std::vector<TensorMap> shards = Distribute(weights, names, format);
  if (shards.size() > kMaxShards) {
    return absl::InvalidArgumentError(absl::StrCat(
        "that would make ", shards.size(), " shards, and the limit is ",
        kMaxShards, "; raise --max-shard-size"));
  }
  const TensorSource read =
      [&](const std::string& name) -> absl::StatusOr<at::Tensor> {
    const StoredTensor& stored = weights.at(name);
    at::Tensor values = at::empty(stored.shape(), TypeOf(stored, format));
    VLA_RETURN_IF_ERROR(stored.ReadInto(values));
    if (values.scalar_type() != at::kHalf || !values.isinf().any().item<bool>())
      return values;
    return absl::FailedPreconditionError(
        name + " has values beyond the range of fp16; choose another --dtype");
  };

  const std::string stem =
      format.stem.value_or(format.pickled ? "pytorch_model" : "model");
  const std::string ending = format.pickled ? ".bin" : ".safetensors";
  std::vector<std::string> files;
  nlohmann::json places;
  size_t total = 0;
  for (const TensorMap& shard : shards) {
    files.push_back(shards.size() == 1
                        ? stem + ending
                        : absl::StrFormat("%s-%05d-of-%05d%s", stem,
                                          files.size() + 1, shards.size(),
                                          ending));
    VLA_ASSIGN_OR_RETURN(FileWriter file,
                         FileWriter::Create(folder / files.back()));
    VLA_RETURN_IF_ERROR(format.pickled ? WriteTorchFile(shard, read, file)
                                       : WriteSafetensors(shard, read, file));
    VLA_RETURN_IF_ERROR(file.Sync());
    for (const auto& [name, tensor] : shard) {
      places[name] = files.back();
      total += tensor.nbytes();
    }
  }
  if (shards.size() == 1) return files;
  const nlohmann::json index = {{"metadata", {{"total_size", total}}},
                                {"weight_map", places}};
  files.push_back(stem + ending + ".index.json");
  VLA_RETURN_IF_ERROR(
      WriteFileAtomically(folder / files.back(), index.dump(2) + "\n"));
  return files;
}

}  // namespace vla
