#include "worker/models/foreact/sources.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/proto_json.h"
#include "common/base/text.h"
#include "worker/models/foreact/part_configs.h"
#include "worker/models/foreact/prompt.h"
#include "worker/models/sources.h"

namespace vla::foreact {
namespace {

using ConfigReader = absl::Status (*)(const hf::Json&, Settings&);

struct Part {
  // The job's.
  std::string key;
  fs::path given;
  // Within a pipeline of diffusers.
  const char* subfolder;
  const char* module;
  ConfigReader read;
};

// The part's own folder, where the job names a whole pipeline's.
fs::path Descend(const fs::path& given, const char* subfolder) {
  return Exists(given / subfolder) ? given / subfolder : given;
}

std::vector<Part> PartsOf(const Settings& given) {
  std::vector<Part> parts = {
      {"model.foreact.mllm_id", given.mllm_id(), "text_encoder", kTextEncoder,
       ReadTextEncoder},
      {"model.foreact.diffusion_model_id", given.diffusion_model_id(),
       "transformer", kTransformer, ReadTransformer},
      {"model.foreact.vae_id", given.vae_id(), "vae", kAutoencoder,
       ReadAutoencoder}};
  std::erase_if(parts, [](const Part& part) { return part.given.empty(); });
  return parts;
}

absl::Status ReadWith(ConfigReader read, const fs::path& file,
                      Settings& settings) {
  VLA_ASSIGN_OR_RETURN(const hf::Json json, hf::ReadConfigFile(file));
  return WithContext(read(json, settings), file.string());
}

// The keys that upstream's config.json shares with kSettingsFile.
absl::Status ReadPromptKeys(const hf::Json& json, Settings& settings) {
  if (const hf::Json& prompt = hf::Member(json, "system_prompt");
      prompt.is_string())
    settings.set_system_prompt(prompt.get<std::string>());
  return hf::ReadField(hf::Member(json, "max_input_text_tokens"),
                       "max_input_text_tokens", settings);
}

void AddViewNamed(const hf::Json& name, Settings& settings) {
  if (name.is_string()) settings.add_views()->set_name(name.get<std::string>());
}

absl::Status ReadUpstreamConfig(const hf::Json& json, Settings& settings) {
  if (hf::Member(json, "model_type") != "visualforesight") {
    return absl::InvalidArgumentError(
        "it is not ForeAct's; name a part's folder in model.foreact.mllm_id, "
        "diffusion_model_id or vae_id");
  }
  for (const hf::Json& name : hf::Member(json, "view_names"))
    AddViewNamed(name, settings);
  return ReadPromptKeys(json, settings);
}

absl::Status ReadOwnSettings(const hf::Json& json, Settings& settings) {
  const auto read = [&](const char* key, google::protobuf::Message* section) {
    return WithContext(hf::ReadFields(hf::Member(json, key), *section), key);
  };
  VLA_RETURN_IF_ERROR(read("vae", settings.mutable_vae()));
  if (!json.contains("transformer")) return absl::OkStatus();
  VLA_RETURN_IF_ERROR(read("transformer", settings.mutable_transformer()));
  VLA_RETURN_IF_ERROR(read("text_encoder", settings.mutable_text_encoder()));
  VLA_RETURN_IF_ERROR(read("gemma2", settings.mutable_gemma2()));
  VLA_RETURN_IF_ERROR(
      hf::ReadField(hf::Member(json, "flow_shift"), "flow_shift", settings));
  for (const hf::Json& view : hf::Member(json, "views"))
    AddViewNamed(hf::Member(view, "name"), settings);
  return ReadPromptKeys(json, settings);
}

// The views of the result have only names, and there are some only if a whole
// ForeAct is among the sources.
absl::StatusOr<Settings> Inherit(const v1::Job& job) {
  const Settings& given = job.model().foreact();
  Settings inherited;
  for (const Part& part : PartsOf(given)) {
    VLA_RETURN_IF_ERROR(WithContext(
        ReadWith(part.read, Descend(part.given, part.subfolder) / kConfigFile,
                 inherited),
        part.key));
  }
  const fs::path scheduler =
      fs::path(given.diffusion_model_id()) / "scheduler/scheduler_config.json";
  if (given.has_diffusion_model_id() && Exists(scheduler))
    VLA_RETURN_IF_ERROR(ReadWith(ReadScheduler, scheduler, inherited));
  for (const v1::Pretrained& entry : job.pretrained()) {
    Settings own;
    if (const auto ours = FolderWith(entry, kSettingsFile)) {
      VLA_RETURN_IF_ERROR(
          ReadWith(ReadOwnSettings, *ours / kSettingsFile, own));
    } else if (const auto upstream = FolderWith(entry, kConfigFile)) {
      VLA_RETURN_IF_ERROR(
          ReadWith(ReadUpstreamConfig, *upstream / kConfigFile, own));
      if (own.views().empty()) own.add_views()->set_name("primary");
    }
    Overlay(own, inherited);
  }
  return inherited;
}

// A view's embedding goes by its place.
absl::Status CheckViewOrder(const Settings& source, const Settings& settings) {
  std::vector<std::string> names;
  for (const Settings::View& view : source.views())
    names.push_back(view.name());
  for (int i = 0; names.size() > 1 && i < settings.views_size(); ++i) {
    const auto found = std::ranges::find(names, settings.views(i).name());
    if (found == names.end() || found - names.begin() == i) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "model.foreact.views: the pretrained model has [",
        Printable(absl::StrJoin(names, ", ")),
        "]; keep those in their places, and add others after them"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tokenizer> TokenizerFor(const v1::Job& job,
                                       const Settings& settings,
                                       bool pretrained,
                                       const SampleSource& samples) {
  std::string path = settings.tokenizer_path();
  if (path.empty() && settings.has_mllm_id() &&
      !SourceWith(job, kTokenizerFile))
    path = Descend(settings.mllm_id(), "tokenizer");
  return ChooseTokenizer(job,
                         {.section = "model.foreact",
                          .tokenizer_path = path,
                          .fitted_vocab_size = settings.fitted_vocab_size(),
                          .pretrained = pretrained,
                          .phrases = FixedPhrases(settings.system_prompt()),
                          .before_task = "",
                          .special_tokens = SpecialTokens()},
                         samples);
}

}  // namespace

absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& samples,
                                    const v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(const Settings inherited, Inherit(job));
  VLA_ASSIGN_OR_RETURN(Settings settings, Complete(job, data, inherited));
  Assets assets;
  if (settings.objective() == Settings::FLOW) {
    VLA_RETURN_IF_ERROR(CheckViewOrder(inherited, settings));
    const bool pretrained =
        settings.has_mllm_id() || !inherited.views().empty();
    VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer,
                         TokenizerFor(job, settings, pretrained, samples));
    VLA_ASSIGN_OR_RETURN(
        const int rows,
        FitVocabulary("model.foreact.text_encoder.vocab_size",
                      (pretrained ? settings : job.model().foreact())
                          .text_encoder()
                          .vocab_size(),
                      tokenizer));
    settings.mutable_text_encoder()->set_vocab_size(rows);
    assets[kTokenizerFile] = tokenizer.ToJson();
  } else {
    settings.clear_text_encoder();
    settings.clear_gemma2();
    settings.clear_transformer();
  }
  ForgetPaths(settings);
  // They are the job's alone, and a resumed one may empty them.
  settings.clear_modules_to_freeze();
  settings.clear_modules_to_unfreeze();
  VLA_ASSIGN_OR_RETURN(assets[kSettingsFile], ToJson(settings));
  return assets;
}

std::map<std::string, v1::Pretrained> PartSources(const v1::Job& job) {
  std::map<std::string, v1::Pretrained> sources;
  for (const Part& part : PartsOf(job.model().foreact())) {
    sources[part.key].set_path(Descend(part.given, part.subfolder));
    sources[part.key].set_into(part.module);
  }
  return sources;
}

LoadRules RulesForSource(const v1::Job& job, const PretrainedFile& file) {
  const std::string gemma = absl::StrCat(kTextEncoder, ".");
  const std::string codes = absl::StrCat(kViewEmbedding, ".weight");
  LoadRules rules = {.ignored = {gemma + "lm_head.weight", codes},
                     .may_be_missing = {codes},
                     .overlap_if_resized = {codes}};
  // Sana's own copy of Gemma has no output head, and so one level less.
  for (const char* start : {"embed_tokens.*", "layers.*", "norm.*"})
    rules.renames.push_back({gemma + start, gemma + "model." + start});
  const bool only_autoencoder = std::ranges::all_of(
      file.tensors,
      [](const auto& entry) { return IsWithin(entry.first, kAutoencoder); });
  for (const std::string& rest :
       {gemma + "*", absl::StrCat(kTransformer, ".*")}) {
    if (only_autoencoder && file.entry.into().empty())
      rules.may_be_missing.push_back(rest);
    if (job.model().foreact().objective() == Settings::AUTOENCODER)
      rules.ignored.push_back(rest);
  }
  return rules;
}

}  // namespace vla::foreact
