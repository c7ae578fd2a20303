#include "common/lerobot/lerobot_job.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/lerobot/job_draft.h"

namespace vla {
namespace {

using Json = JobDraft::Json;

// They concern LeRobot's own process, or follow from the data and other keys.
constexpr std::array kIdleKeys = {"output_dir",
                                  "resume",
                                  "checkpoint_path",
                                  "prefetch_factor",
                                  "persistent_workers",
                                  "dataloader_multiprocessing_context",
                                  "log_freq",
                                  "tolerance_s",
                                  "save_checkpoint",
                                  "use_policy_training_preset",
                                  "env_eval_freq",
                                  "eval",
                                  "job",
                                  "dataset.repo_type",
                                  "dataset.video_backend",
                                  "dataset.return_uint8",
                                  "dataset.depth_output_unit",
                                  "dataset.streaming",
                                  "policy.device",
                                  "policy.use_peft",
                                  "policy.output_features",
                                  "policy.repo_id",
                                  "policy.private",
                                  "policy.tags",
                                  "policy.license"};

// The sections for `type`, added up.
absl::StatusOr<Json> TableFor(const Json& type) {
  Json table = Json::object();
  std::set<std::string> known;
  for (const char* text : {
#include "lerobot_tables.inc"
       }) {
    for (const Json& section :
         Json::parse(text, nullptr, /*allow_exceptions=*/true,
                     /*ignore_comments=*/true)) {
      const Json& types = section.at("types");
      for (const Json& name : types) known.insert(name.get<std::string>());
      if (std::ranges::count(types, type) == 0) continue;
      for (const auto& [key, part] : section.items()) {
        if (part.is_array() && table.contains(key)) {
          table[key].insert(table[key].end(), part.begin(), part.end());
        } else {
          table[key] = part;
        }
      }
    }
  }
  if (!table.empty()) return table;
  return absl::InvalidArgumentError(
      type.is_string()
          ? absl::StrCat("policy.type: vlactl has no family for ",
                         Quoted(type.get<std::string>()),
                         "; it converts runs of ", absl::StrJoin(known, ", "))
          : "it has no policy.type; name the train_config.json that "
            "lerobot-train "
            "saved in a checkpoint's pretrained_model folder");
}

std::string OnHub(const Json& repository, const Json& revision) {
  return absl::StrCat(
      "hf://", repository.get<std::string>(),
      revision.is_null() ? "" : "@" + revision.get<std::string>());
}

std::string Local(const Json& path) {
  return AbsolutePath(path.get<std::string>(), fs::current_path());
}

bool IsCamera(std::string_view feature) {
  return feature.starts_with("observation.image");
}

// Throws Json::exception if a value is of the wrong kind.
class Converter {
 public:
  Converter(JobDraft& draft, Json table)
      : draft_(draft),
        table_(std::move(table)),
        type_(draft.Take("policy.type")) {}

  void Run(const std::string& dataset) && {
    for (const char* key : kIdleKeys) draft_.Take(key);
    if (draft_.Peek("wandb.enable") == true)
      draft_.Leave("wandb", "see `vlactl metrics`, and docs/monitoring.md");
    draft_.Take("wandb");
    if (!draft_.Peek("env").is_null())
      draft_.Leave("env",
                   "add a suite under `evaluation`; see docs/evaluation.md");
    draft_.Set(OfType("model.{type}"), Json::object());
    Dataset(dataset);
    Features();
    Normalization();
    RelativeActions();
    Augmentation();
    Loop();
    Optimizer();
    Schedule();
    Lora();
    Policy();
    Pretrained();
  }

 private:
  std::string OfType(const std::string& setting) const {
    return absl::StrReplaceAll(setting, {{"{type}", type_}});
  }

  void SetAll(const Json& settings) {
    for (const auto& [setting, value] : settings.items())
      draft_.Set(OfType(setting), value);
  }

  void Policy() {
    SetAll(table_["always"]);
    for (const std::string key : table_["idle"]) draft_.Take(key);
    for (const std::string key : table_["same"]) {
      const Json& value = draft_.Take("policy." + key);
      const bool square =
          value.is_array() && value.size() == 2 && value[0] == value[1];
      draft_.Set(OfType("model.{type}.") + key, square ? value[0] : value);
    }
    std::set<std::string> unmatched;
    for (const Json& row : table_["cases"])
      unmatched.insert(row[0].get<std::string>());
    for (const Json& row : table_["cases"]) {
      const std::string key = row[0];
      const Json& value = draft_.Take(key);
      if (value == row[1]) SetAll(row[2]);
      if (value == row[1] || value.is_null()) unmatched.erase(key);
    }
    for (const std::string& key : unmatched)
      draft_.Leave(key, "vlactl does not have this choice");
  }

  void Pretrained() {
    const Json& path = draft_.Take("policy.pretrained_path");
    if (path.is_null()) return;
    const std::string text = path;
    const bool local = Exists(text) || text.starts_with('/') ||
                       text.starts_with('.') ||
                       std::ranges::count(text, '/') != 1;
    draft_.Set("pretrained.0.path",
               local ? Local(path)
                     : OnHub(path, draft_.Take("policy.pretrained_revision")));
    if (draft_.Peek("resume") == true) {
      draft_.Leave(
          "policy.pretrained_path",
          "the run was resumed from this checkpoint, so the job starts there; "
          "for a new start, name the run's first weights in `pretrained`");
    } else if (!draft_.Peek("policy.input_features").empty() &&
               draft_.Peek("rename_map").empty()) {
      draft_.Leave("policy.input_features",
                   "they may be the pretrained policy's; remove from the job "
                   "any camera that the data lacks");
    }
  }

  void Dataset(std::string path) {
    const Json& root = draft_.Take("dataset.root");
    const Json& repository = draft_.Take("dataset.repo_id");
    const Json& revision = draft_.Take("dataset.revision");
    if (path.empty())
      path = root.is_null() ? OnHub(repository, revision) : Local(root);
    draft_.Set("data.datasets.0.path", path);
    draft_.Carry("dataset.episodes", "data.datasets.0.episodes");
    if (const Json& share = draft_.Take("dataset.eval_split"); share > 0) {
      draft_.Set("data.validation_fraction", share);
      draft_.Leave("dataset.eval_split",
                   "as many episodes are held out, but not the same ones");
    }
  }

  void Features() {
    std::map<std::string, std::string> origins;
    for (const auto& [from, to] : draft_.Take("rename_map").items())
      origins[to] = from;
    Json cameras = Json::array();
    Json names = Json::array();
    std::vector<std::string> doubtful;
    const bool renames = std::ranges::any_of(
        origins, [](const auto& entry) { return IsCamera(entry.first); });
    for (const auto& [name, feature] :
         draft_.Take("policy.input_features").items()) {
      if (feature.at("type") != "VISUAL" ||
          absl::StrContains(name, ".empty_camera_"))
        continue;
      // A run that renames has a pretrained policy's cameras, and may lack
      // some.
      if (renames && !origins.contains(name)) {
        doubtful.push_back(name);
        continue;
      }
      names.push_back(name);
      cameras.push_back({{"name", name}});
      if (auto origin = origins.extract(name))
        cameras.back()["from"] = Json::array({origin.mapped()});
    }
    if (!doubtful.empty()) {
      draft_.Leave(
          "rename_map",
          absl::StrCat(
              "it gives no ", absl::StrJoin(doubtful, " or "),
              "; list any that the data has in data.datasets.0.cameras"));
    }
    if (!cameras.empty()) draft_.Set("data.datasets.0.cameras", cameras);
    if (!cameras.empty() && table_.contains("camera_order"))
      draft_.Set(OfType(table_["camera_order"]), names);
    for (int i = 0; const auto& [name, from] : origins) {
      if (IsCamera(name)) continue;
      draft_.Set(absl::StrCat("data.datasets.0.columns.", i++),
                 {{"name", name}, {"from", Json::array({from})}});
    }
  }

  void Normalization() {
    for (const std::string kind : {"STATE", "ACTION"}) {
      const std::string key = "policy.normalization_mapping." + kind;
      const Json& mode = draft_.Take(key);
      if (mode == "QUANTILE10") {
        draft_.Leave(key, "see data.normalization for the choices");
      } else if (!mode.is_null()) {
        draft_.Set("data.normalization." + absl::AsciiStrToLower(kind),
                   absl::AsciiStrToLower(mode.get<std::string>()));
      }
    }
  }

  // LeRobot keeps an element absolute if its name contains an excluded word.
  void RelativeActions() {
    const Json& names = draft_.Take("policy.action_feature_names");
    const Json& excluded = draft_.Take("policy.relative_exclude_joints");
    if (draft_.Take("policy.use_relative_actions") != true) return;
    Json dimensions = Json::array();
    for (int i = 0; const std::string name : names) {
      if (std::ranges::none_of(excluded, [&](const std::string& word) {
            return !word.empty() && absl::StrContainsIgnoreCase(name, word);
          }))
        dimensions.push_back(i);
      ++i;
    }
    if (names.is_null()) {
      draft_.Set("data.datasets.0.relative_actions.0", "all");
      return;
    }
    // Names such as ["motors"] are fewer than the elements.
    const size_t width =
        draft_.Peek("policy.output_features.action.shape").at(0);
    for (size_t i = names.size(); i < width; ++i) dimensions.push_back(i);
    if (dimensions.empty()) return;
    const Json group = {{"name", "relative"}, {"dimensions", dimensions}};
    draft_.Set("data.datasets.0.action_groups.0", group);
    draft_.Set("data.datasets.0.state_groups.0", group);
    draft_.Set("data.datasets.0.relative_actions.0", "relative");
  }

  void Augmentation() {
    const std::string key = "dataset.image_transforms";
    const Json& transforms = draft_.Take(key);
    if (draft_.Peek(key + ".enable") != true) return;
    std::vector<std::string> lacking;
    for (const auto& [name, transform] : transforms.at("tfs").items()) {
      if (transform.value("weight", 1.0) <= 0) continue;
      if (transform.at("type") != "ColorJitter") {
        lacking.push_back(name);
        continue;
      }
      for (const auto& [property, range] : transform.at("kwargs").items()) {
        const double reach =
            range.is_array()
                ? (range.at(1).get<double>() - range.at(0).get<double>()) / 2
                : range.get<double>();
        draft_.Set("data.augmentation." + property,
                   std::round(reach * 1e6) / 1e6);
      }
    }
    draft_.Leave(key, absl::StrCat("every picture gets all the changes of "
                                   "colour, each centred on none",
                                   lacking.empty() ? "" : ", and no ",
                                   absl::StrJoin(lacking, " or ")));
  }

  void Loop() {
    draft_.Carry("job_name", "name");
    for (const std::string key : {"steps", "batch_size", "seed"})
      draft_.Carry(key, "train." + key);
    if (draft_.Take("cudnn_deterministic") == true)
      draft_.Set("train.deterministic", true);
    if (draft_.Take("num_workers") > 0)
      draft_.Carry("num_workers", "data.loader_threads");
    if (draft_.Take("save_freq") > 0)
      draft_.Carry("save_freq", "checkpoint.every_steps");
    if (draft_.Take("eval_steps") > 0)
      draft_.Leave("eval_steps", "see evaluation.every_steps");
    if (draft_.Take("max_eval_samples") > 0)
      draft_.Leave("max_eval_samples", "see the validation suite's `samples`");
    if (draft_.Take("policy.n_obs_steps") > 1)
      draft_.Leave("policy.n_obs_steps", "the model sees one observation");
    if (draft_.Peek("policy.use_amp") == true)
      draft_.Leave("policy.use_amp", "see train.precision");
    if (draft_.Peek("policy.push_to_hub") == true)
      draft_.Leave("policy.push_to_hub", "upload what `vlactl export` writes");
  }

  void Optimizer() {
    const Json& type = draft_.Take("optimizer.type");
    if (!type.is_null() && type != "adamw" &&
        (type != "adam" || draft_.Peek("optimizer.weight_decay") > 0))
      draft_.Leave("optimizer.type", "the job uses AdamW");
    for (const std::string key : {"lr", "betas", "eps", "weight_decay"})
      draft_.Carry("optimizer." + key, "train.optimizer." + key);
    draft_.Carry("optimizer.grad_clip_norm", "train.optimizer.max_grad_norm");
    for (int i = 0; const auto& [key, pattern] : table_["rates"].items()) {
      const Json& rate = draft_.Take(key);
      if (rate.is_null() || rate == draft_.Peek("optimizer.lr") ||
          draft_.Peek("use_policy_training_preset") == false)
        continue;
      draft_.Set(absl::StrCat("train.optimizer.groups.", i++),
                 {{"match", pattern}, {"lr", rate}});
    }
  }

  void Schedule() {
    const Json& scheduler = draft_.Take("scheduler");
    if (scheduler.is_null()) return;
    if (scheduler.at("type") != "cosine_decay_with_warmup") {
      draft_.Leave("scheduler", "the rate is constant; see train.schedule");
      return;
    }
    const double decay = scheduler.at("num_decay_steps");
    const double end = std::min(decay, draft_.Peek("steps").get<double>());
    // LeRobot squeezes the schedule into a shorter run.
    const double warmup =
        scheduler.at("num_warmup_steps").get<double>() * (end / decay);
    // Its peak_lr only scales the last rate.
    const double factor = draft_.Peek("optimizer.lr").get<double>() /
                          scheduler.at("peak_lr").get<double>();
    draft_.Set("train.schedule",
               {{"kind", "cosine"},
                {"warmup_steps", std::llround(std::floor(warmup))},
                {"decay_steps", std::llround(end)},
                {"min_lr", factor * scheduler.at("decay_lr").get<double>()}});
    if (warmup >= 1)
      draft_.Leave(
          "scheduler",
          "the cosine starts where the warm-up ends, and not at step 0");
  }

  void Lora() {
    if (draft_.Peek("peft").is_null()) return;
    if (!absl::EqualsIgnoreCase(
            draft_.Take("peft.method_type").get<std::string>(), "lora")) {
      draft_.Leave("peft", "the job trains the whole model; see train.lora");
      return;
    }
    constexpr int kPeftAlpha = 8;
    draft_.Carry("peft.r", "train.lora.rank");
    draft_.Set("train.lora.alpha", kPeftAlpha);
    draft_.Carry("peft.lora_alpha", "train.lora.alpha");
    draft_.Set("train.lora.targets", table_["lora_targets"]);
    const Json& targets = draft_.Take("peft.target_modules");
    if (targets == "all-linear") {
      draft_.Set("train.lora.targets", Json::array({targets}));
    } else if (targets.is_string()) {
      draft_.Leave("peft.target_modules",
                   "write it as shell-style patterns in train.lora.targets");
    } else {
      draft_.Set("train.lora.targets", targets);
    }
    if (!draft_.Peek("peft.full_training_modules").empty())
      draft_.Carry("peft.full_training_modules", "train.lora.modules_to_save");
  }

  JobDraft& draft_;
  Json table_;
  std::string type_;
};

absl::StatusOr<ConvertedJob> Convert(std::string_view text,
                                     const std::string& dataset) try {
  VLA_ASSIGN_OR_RETURN(Json config, ParseJsonObject(text));
  JobDraft draft(std::move(config));
  VLA_ASSIGN_OR_RETURN(Json table, TableFor(draft.Peek("policy.type")));
  Converter(draft, std::move(table)).Run(dataset);
  VLA_RETURN_IF_ERROR(
      WithContext(draft.Check(), "it gives a job that is not valid"));
  ConvertedJob job = {
      "# From LeRobot's train_config.json. If that run had several processes, "
      "multiply\n"
      "# train.batch_size by their number.\n",
      draft.LeftOut()};
  if (!job.left_out.empty()) job.text += "#\n# Not carried over as it was:\n";
  for (const std::string& line : job.left_out)
    absl::StrAppend(&job.text, "#   ", line, "\n");
  job.text += draft.Yaml();
  return job;
} catch (const Json::exception& error) {
  return absl::InvalidArgumentError(absl::StrCat(
      "it is not as lerobot-train 0.6 writes it: ", Printable(error.what())));
}

}  // namespace

absl::StatusOr<ConvertedJob> JobFromLeRobot(const fs::path& config,
                                            const std::string& dataset) {
  fs::path file = config;
  for (const char* place :
       {"train_config.json", "pretrained_model/train_config.json"}) {
    if (Exists(config / place)) file = config / place;
  }
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(file, 4 << 20));
  return WithContext(Convert(text, dataset), file.string());
}

}  // namespace vla
