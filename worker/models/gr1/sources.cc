#include "worker/models/gr1/sources.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "common/base/proto_json.h"
#include "worker/models/sources.h"

namespace vla::gr1 {
namespace {

bool HasUnder(const StoredTensors& tensors, const std::string& start) {
  const auto first = tensors.lower_bound(start);
  return first != tensors.end() && first->first.starts_with(start);
}

std::string TokenizerPath(const Settings& settings) {
  if (settings.has_tokenizer_path() || !settings.has_clip_backbone())
    return settings.tokenizer_path();
  const fs::path weights = settings.clip_backbone();
  for (const fs::path& folder : {weights, weights.parent_path()}) {
    if (Exists(folder / kTokenizerFile)) return folder;
  }
  return "";
}

// These change what the weights compute, and no shape would show it.
absl::Status CheckAgainstSource(const Settings& own, const fs::path& folder) {
  const fs::path path = folder / kSettingsFile;
  if (!Exists(path)) return absl::OkStatus();
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxConfigBytes));
  VLA_ASSIGN_OR_RETURN(const Settings theirs,
                       WithContext(ReadSettings(text), path.string()));
  const auto hidden = [](const Settings& settings) {
    return std::map<std::string, std::string>{
        {"activation_function", std::string(Settings::Activation_Name(
                                    settings.activation_function()))},
        {"n_head", absl::StrCat(settings.n_head())},
        {"resampler_heads", absl::StrCat(settings.resampler_heads())},
        {"decoder_heads", absl::StrCat(settings.decoder_heads())},
        {"vision.num_heads", absl::StrCat(settings.vision().num_heads())},
        {"text.num_heads", absl::StrCat(settings.text().num_heads())},
        {"dino.num_heads",
         absl::StrCat(settings.has_dino() ? settings.dino().num_heads() : 0)}};
  };
  for (const auto& [key, value] : hidden(theirs)) {
    if (hidden(own).at(key) == value || value == "0") continue;
    return absl::FailedPreconditionError(absl::StrCat(
        folder.string(), " was trained with model.gr1.", key, "=", value,
        ". Set the same, or give the path of its weights file to load that "
        "regardless."));
  }
  return absl::OkStatus();
}

// Of a policy whose steps may have other tokens than the job's.
void AllowForLayout(const Settings& settings, const StoredTensors& tensors,
                    LoadRules& rules) {
  constexpr char kTable[] = "transformer.wpe.weight";
  constexpr char kChunk[] = "action_chunk_queries.weight";
  const auto differs = [&](const char* name, int64_t rows) {
    const auto found = tensors.find(name);
    return found != tensors.end() && !found->second.shape().empty() &&
           found->second.shape()[0] != rows;
  };
  const bool had_dino = HasUnder(tensors, kDino);
  Patterns& missing = rules.may_be_missing;
  if (!had_dino) missing = {"embed_dino_*", "perceiver_resampler_dino.*"};
  if (!tensors.contains(kTable) && !tensors.contains(kChunk)) {
    // ByteDance's model, which computes as ours does with both at zero.
    missing.insert(missing.end(), {kTable, kChunk});
  } else if (had_dino != settings.has_dino() ||
             differs(kChunk, settings.chunk_size()) ||
             differs("obs_queries.weight",
                     Layout(settings).queries_per_frame())) {
    // The table has the same shape, but its rows would go to other tokens.
    rules.renames.push_back({kTable, "misplaced"});
    rules.ignored.emplace_back("misplaced");
    missing.emplace_back(kTable);
  }
}

// Each of the rules is for the names under `encoder`.
void AddUnder(const std::string& encoder, const LoadRules& own,
              LoadRules& rules) {
  const auto whole = [&](const std::string& name) {
    return absl::StrCat(encoder, ".", name);
  };
  for (const Rename& rename : own.renames)
    rules.renames.push_back({whole(rename.from), whole(rename.to)});
  for (LoadRules::Join join : own.joins) {
    std::ranges::transform(join.from, join.from.begin(), whole);
    rules.joins.push_back({join.from, whole(join.to)});
  }
  for (const auto list : {&LoadRules::transposed, &LoadRules::ignored,
                          &LoadRules::may_be_missing})
    std::ranges::transform(own.*list, std::back_inserter(rules.*list), whole);
}

// MAE's own names need none of these, which are for transformers'.
LoadRules MaeRules() {
  const std::string attention = "blocks.*.attention.attention.";
  return {
      .renames = {{"vit.*", "*"},
                  {"embeddings.cls_token", "cls_token"},
                  {"embeddings.position_embeddings", "pos_embed"},
                  {"embeddings.patch_embeddings.projection.*",
                   "patch_embed.proj.*"},
                  {"encoder.layer.*", "blocks.*"},
                  {"blocks.*.layernorm_before.*", "blocks.*.norm1.*"},
                  {"blocks.*.layernorm_after.*", "blocks.*.norm2.*"},
                  {"blocks.*.attention.output.dense.*", "blocks.*.attn.proj.*"},
                  {"blocks.*.intermediate.dense.*", "blocks.*.mlp.fc1.*"},
                  {"blocks.*.output.dense.*", "blocks.*.mlp.fc2.*"},
                  {"layernorm.*", "norm.*"}},
      .joins = {{{attention + "query.*", attention + "key.*",
                  attention + "value.*"},
                 "blocks.*.attn.qkv.*"}},
      .ignored = {"decoder*", "mask_token", "classifier.*", "head.*",
                  "pooler.*"}};
}

// Likewise, OpenAI's own names need only those that pass the rest over.
LoadRules ClipRules(const StoredTensors& tensors) {
  const std::string layer = "transformer.resblocks.*.";
  LoadRules rules = {
      .renames = {{"text_model.*", "*"},
                  {"embeddings.token_embedding.*", "token_embedding.*"},
                  {"embeddings.position_embedding.weight",
                   "positional_embedding"},
                  {"encoder.layers.*", "transformer.resblocks.*"},
                  {layer + "layer_norm*", layer + "ln_*"},
                  {layer + "self_attn.*", layer + "attn.*"},
                  {layer + "mlp.fc1.*", layer + "mlp.c_fc.*"},
                  {layer + "mlp.fc2.*", layer + "mlp.c_proj.*"},
                  {"final_layer_norm.*", "ln_final.*"},
                  {"text_projection.weight", "text_projection"}},
      .joins = {{{layer + "attn.q_proj.*", layer + "attn.k_proj.*",
                  layer + "attn.v_proj.*"},
                 layer + "attn.in_proj_*"}},
      .ignored = {"visual*", "vision_model.*", "embeddings.position_ids",
                  "logit_scale", "input_resolution", "context_length",
                  "vocab_size"}};
  if (tensors.contains(absl::StrCat(kClip, ".text_projection.weight")))
    rules.transposed = {"text_projection"};
  return rules;
}

LoadRules DinoRules(const StoredTensors& tensors) {
  LoadRules rules = {.ignored = {"embeddings.mask_token"}};
  // DINOv2 as it is published, before AR-VRM wraps its layers.
  if (HasUnder(tensors, absl::StrCat(kDino, ".encoder.layer.0.norm1."))) {
    rules.renames = {{"encoder.layer.*.*", "encoder.layer.*.block.*"}};
    rules.may_be_missing = {"encoder.layer.*.scale.*",
                            "encoder.layer.*.shift.*"};
  }
  return rules;
}

}  // namespace

bool LoadsEncoder(const v1::Job& job, const char* encoder) {
  const auto fills = [&](const v1::Pretrained& entry) {
    return absl::StrCat(encoder, ".").starts_with(entry.into());
  };
  return std::ranges::any_of(job.pretrained(), fills) ||
         std::ranges::any_of(
             EncoderSources(job.model().gr1()),
             [&](const auto& own) { return fills(own.second); });
}

absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    const v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(Settings settings, SettleForData(job, data));
  VLA_ASSIGN_OR_RETURN(
      const Tokenizer tokenizer,
      ChooseTokenizer(job,
                      {.section = "model.gr1",
                       .tokenizer_path = TokenizerPath(settings),
                       .fitted_vocab_size = settings.fitted_vocab_size(),
                       .pretrained = LoadsEncoder(job, kClip),
                       .phrases = {},
                       .before_task = "",
                       .special_tokens = {kStartOfText, kEndOfText}},
                      samples));
  Settings::Text& text = *settings.mutable_text();
  if (!text.has_vocab_size())
    text.set_vocab_size(static_cast<int>(tokenizer.size()));
  if (text.vocab_size() < tokenizer.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("model.gr1.text.vocab_size is ", text.vocab_size(),
                     ", but the tokenizer has ", tokenizer.size(),
                     " tokens; raise it, or check tokenizer_path"));
  }
  ForgetPaths(settings);
  VLA_ASSIGN_OR_RETURN(const std::string json, ToJson(settings));
  return Assets{{kSettingsFile, json}, {kTokenizerFile, tokenizer.ToJson()}};
}

std::map<std::string, v1::Pretrained> EncoderSources(const Settings& settings) {
  std::map<std::string, v1::Pretrained> sources;
  for (const auto& [key, path, encoder] :
       {std::tuple("clip_backbone", settings.clip_backbone(), +kClip),
        std::tuple("mae_ckpt", settings.mae_ckpt(), +kMae),
        std::tuple("dino.path", settings.dino().path(), +kDino)}) {
    if (path.empty()) continue;
    v1::Pretrained& entry = sources[absl::StrCat("model.gr1.", key)];
    entry.set_path(path);
    entry.set_into(encoder);
  }
  return sources;
}

absl::StatusOr<LoadRules> RulesForSource(const Settings& settings,
                                         const PretrainedFile& file) {
  if (!file.entry.has_into())
    VLA_RETURN_IF_ERROR(CheckAgainstSource(settings, file.entry.path()));
  if (!settings.has_dino() && HasUnder(file.tensors, kDino) &&
      file.entry.allow_unexpected().empty()) {
    return absl::FailedPreconditionError(
        file.entry.path() +
        " is an AR-VRM with its DINOv2 branch; add `dino: {}` to model.gr1");
  }
  LoadRules rules = {
      // Upstream saves layers that it never runs, and DINOv2 twice.
      .ignored = {"transformer.wte.weight", "transformer.h.*.attn.bias",
                  "transformer.h.*.attn.masked_bias", "ar_matrix*",
                  "ego_hand.*", "embed_dino_img.*",
                  // For a robot with one camera.
                  "embed_hand_*", "embed_dino_hand_*", "obs_hand_queries.*"},
      // It is computed, and not learnt.
      .fresh_if_resized = {"decoder_pos_embed"}};
  if (file.tensors.contains("action_queries.weight"))
    AllowForLayout(settings, file.tensors, rules);
  AddUnder(kMae, MaeRules(), rules);
  AddUnder(kClip, ClipRules(file.tensors), rules);
  AddUnder(kDino, DinoRules(file.tensors), rules);
  return rules;
}

}  // namespace vla::gr1
