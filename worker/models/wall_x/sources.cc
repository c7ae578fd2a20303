#include "worker/models/wall_x/sources.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"

namespace vla::wall_x {

absl::StatusOr<Config> ReadSourceConfig(const v1::Job& job) {
  const v1::WallXSettings& settings = job.model().wall_x();
  const auto source = settings.has_config_path() ? settings.config_path()
                                                 : SourceWith(job, kConfigFile);
  if (!source) return Config();
  const fs::path path = FileIn(*source, kConfigFile);
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxConfigBytes));
  return WithContext(ReadConfig(text), path.string());
}

absl::StatusOr<LoadRules> RulesForSource(const v1::Job& job,
                                         const StoredTensors& tensors) {
  VLA_ASSIGN_OR_RETURN(Config source, ReadSourceConfig(job));
  v1::WallXSettings& settings = source.settings;
  settings.MergeFrom(job.model().wall_x());
  constexpr char kEmbeddings[] = "model.embed_tokens.weight";
  constexpr char kOutputHead[] = "lm_head.weight";
  LoadRules rules = {
      // The first two are how transformers has named them since 4.52.
      .renames = {{"model.language_model.*", "model.*"},
                  {"model.visual.*", "visual.*"},
                  {"model.layers.*.mlp.*", "model.layers.*.moe.experts.0.*"}},
      .ignored = {"action_preprocessor.normalizer_*"},
      .tied = {{kEmbeddings, kOutputHead}},
      // They have a row for each token, and the job may add tokens.
      .overlap_if_resized = {kEmbeddings, kOutputHead}};
  if (settings.use_state_string_representation())
    rules.ignored.emplace_back("action_preprocessor.propri_proj.weight");
  if (settings.attention_moe()) {
    rules.renames.push_back({"model.layers.*.self_attn.*_proj.*",
                             "model.layers.*.self_attn.*_proj_experts.0.*"});
  }
  const bool has_expert = std::ranges::any_of(tensors, [](const auto& entry) {
    return absl::StrContains(entry.first, ".moe.experts.1.");
  });
  if (has_expert) {
    // So an expert that shared the attention computes what it did.
    rules.copies = {{"_proj_experts.0.", "_proj_experts.1."}};
  } else {
    rules.may_be_missing = {"*experts.1.*", "action_preprocessor.*"};
  }
  return rules;
}

}  // namespace vla::wall_x
