#include "worker/train/peft_folder.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "worker/models/adapters.h"
#include "worker/models/hf_config.h"
#include "worker/models/sources.h"
#include "worker/models/text_model.h"
#include "worker/weights/weights_writer.h"

namespace vla {
namespace {

constexpr char kPeftConfig[] = "adapter_config.json";
constexpr char kPeftPrefix[] = "base_model.model.";

// Null unless the job started from one whole repository of the Hub.
hf::Json BaseRepository(const v1::Job& job) {
  if (job.pretrained_size() != 1) return nullptr;
  std::string_view path = job.pretrained(0).path();
  if (!absl::ConsumePrefix(&path, "hf://") ||
      std::ranges::count(path, '/') != 1)
    return nullptr;
  return path.substr(0, path.find('@'));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WritePeftFolder(
    const v1::Job& job, const Model& model, const StoredTensors& weights,
    const Assets& assets, WeightsFormat format, const fs::path& folder) {
  if (!job.train().has_lora()) {
    return absl::FailedPreconditionError(
        "these weights have no adapter: they were trained without train.lora, "
        "or have been merged. Leave out --adapter.");
  }
  if (format.max_shard_bytes) {
    return absl::InvalidArgumentError(
        "peft reads an adapter from one file; leave out --max-shard-size");
  }
  const v1::LoraSettings& lora = job.train().lora();
  StoredTensors kept;
  std::vector<std::string> names;
  hf::Json saved;
  for (const auto& [name, tensor] : weights) {
    const bool whole = IsSaved(lora, name);
    if (!whole && !MatchesAny({kAdapterPattern}, name)) continue;
    kept.emplace(names.emplace_back(kPeftPrefix + name), tensor);
    const std::string module = name.substr(0, name.rfind('.'));
    if (whole && (saved.empty() || saved.back() != module))
      saved.push_back(module);
  }
  format.stem = "adapter_model";
  VLA_RETURN_IF_ERROR(WriteWeights(kept, names, format, folder).status());

  // With a config.json, transformers would take the folder for a whole model.
  for (const auto& [name, content] : assets) {
    if (name != kConfigFile)
      VLA_RETURN_IF_ERROR(WriteFileAtomically(folder / name, content));
  }

  std::vector<std::string> warnings;
  hf::Json targets;
  for (const AdaptedMatrix& adapted : AdaptedMatrices(model)) {
    targets.push_back(adapted.module);
    if (adapted.matrix.name() == "weight" || !warnings.empty()) continue;
    warnings.push_back(
        absl::StrCat("peft has other names for an adapter of ", adapted.weight,
                     " and its like. Export without --adapter, or leave "
                     "them out of train.lora.targets."));
  }
  for (const auto& [name, tensor] : weights) {
    const std::string module = name.substr(0, name.rfind('.'));
    if (IsSaved(lora, name) || std::ranges::count(saved, hf::Json(module)) == 0)
      continue;
    warnings.push_back(
        absl::StrCat("peft cannot load this, since train.lora.modules_to_save "
                     "has only a part of ",
                     module, ". Export without --adapter."));
    break;
  }
  const hf::Json base = BaseRepository(job);
  if (base.is_null()) {
    warnings.emplace_back(
        "adapter_config.json names no base model. Load the adapter onto the "
        "weights that the job started from, with any earlier adapter merged.");
  }
  const bool writes = dynamic_cast<const TextModel*>(&model) != nullptr;
  VLA_RETURN_IF_ERROR(WriteFileAtomically(
      folder / kPeftConfig,
      hf::Dump({{"peft_type", "LORA"},
                {"task_type", writes ? hf::Json("CAUSAL_LM") : hf::Json()},
                {"base_model_name_or_path", base},
                {"r", lora.rank()},
                {"lora_alpha", AlphaOf(lora)},
                {"lora_dropout", lora.dropout()},
                {"bias", "none"},
                {"inference_mode", true},
                {"target_modules", targets},
                {"modules_to_save", saved}})));
  return warnings;
}

bool IsPeftFolder(const fs::path& path) { return Exists(path / kPeftConfig); }

absl::StatusOr<LoadRules> RulesForPeftFolder(const v1::Job& job,
                                             const fs::path& folder) {
  const fs::path path = folder / kPeftConfig;
  VLA_ASSIGN_OR_RETURN(const hf::Json config, hf::ReadConfigFile(path));
  absl::Status usable = hf::ExpectIfGiven(config, "peft_type", "LORA");
  for (const char* key : {"use_rslora", "use_dora"})
    usable.Update(hf::ExpectIfGiven(config, key, false));
  usable.Update(hf::ExpectIfGiven(config, "alpha_pattern", hf::Json::object()));
  VLA_RETURN_IF_ERROR(WithContext(usable, path.string()));
  const v1::LoraSettings& lora = job.train().lora();
  const hf::Json& rank = hf::Member(config, "r");
  const hf::Json& alpha = hf::Member(config, "lora_alpha");
  if (!job.train().has_lora() || rank != lora.rank() ||
      alpha != AlphaOf(lora)) {
    return absl::InvalidArgumentError(absl::StrCat(
        folder.string(),
        " holds an adapter, which the job must have too; set "
        "train.lora to {rank: ",
        rank.dump(), ", alpha: ", alpha.dump(), "}, with the same targets"));
  }
  // peft keeps a copy of an embedding that it adapts.
  return LoadRules{.renames = {{absl::StrCat(kPeftPrefix, "*"), "*"}},
                   .ignored = {"*.base_layer.weight"}};
}

}  // namespace vla
