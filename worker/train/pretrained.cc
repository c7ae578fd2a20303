#include "worker/train/pretrained.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "worker/models/adapters.h"
#include "worker/train/checkpoint.h"
#include "worker/train/peft_folder.h"
#include "worker/weights/mismatch.h"
#include "worker/weights/weights_file.h"

namespace vla {
namespace {

struct Source {
  // Such as "pretrained.0".
  std::string key;
  v1::Pretrained entry;
  // One of the family's own keys, which has no patterns.
  bool implied;
};

std::vector<Source> SourcesOf(const v1::Job& job) {
  std::vector<Source> sources;
  for (const auto& [key, entry] : FamilyOf(job).OwnPretrained(job))
    sources.push_back({key, entry, true});
  for (int i = 0; i < job.pretrained_size(); ++i)
    sources.push_back(
        {absl::StrCat("pretrained.", i), job.pretrained(i), false});
  return sources;
}

absl::StatusOr<StoredTensors> Open(const v1::Pretrained& entry,
                                   bool check_sums) {
  const fs::path path = entry.path();
  if (!Exists(path / kManifestSumFile))
    return OpenWeights(path, entry.within());
  if (!entry.within().empty()) {
    return absl::InvalidArgumentError(
        path.string() +
        " is a checkpoint, which has no dictionaries; remove `within`");
  }
  VLA_ASSIGN_OR_RETURN(
      const Checkpoint checkpoint,
      Checkpoint::Open(path, v1::Weights::TRAINED, check_sums));
  return checkpoint.MergedWeights();
}

absl::StatusOr<Matching> MatchSource(const v1::Job& job,
                                     const v1::Pretrained& entry,
                                     const TensorMap& model, bool check_sums) {
  std::vector<std::string> idle;
  VLA_ASSIGN_OR_RETURN(StoredTensors tensors, Open(entry, check_sums));
  if (tensors.empty())
    return absl::InvalidArgumentError(entry.path() + " holds no tensors");
  VLA_ASSIGN_OR_RETURN(tensors,
                       RenameForEntry(std::move(tensors), entry, idle));
  VLA_ASSIGN_OR_RETURN(LoadRules rules,
                       IsPeftFolder(entry.path())
                           ? RulesForPeftFolder(job, entry.path())
                           : FamilyOf(job).RulesFor(job, {entry, tensors}));
  rules.may_be_missing.emplace_back(kAdapterPattern);
  VLA_ASSIGN_OR_RETURN(Matching matching,
                       Match(std::move(tensors), entry, rules, model));
  matching.idle.insert(matching.idle.begin(), idle.begin(), idle.end());
  return matching;
}

// Nothing if all is well.
std::string Complaint(const Source& source, const Matching& matching,
                      const TensorMap& model) {
  std::string text = DescribeMismatch(
      matching, model, source.implied ? "pretrained.N." : source.key + ".");
  if (text.empty() && matching.fills.empty())
    text = "None of its tensors would be loaded.";
  if (text.empty()) return text;
  if (source.implied)
    text += " For those keys, make it an entry of `pretrained`.";
  if (!matching.idle.empty()) {
    absl::StrAppend(&text, " Nothing matches ",
                    absl::StrJoin(matching.idle, ", "), ".");
  }
  return text;
}

bool IsOverwritten(const Matching& matching, std::span<const Matching> later,
                   const TensorMap& model) {
  return std::ranges::all_of(matching.fills, [&](const auto& fill) {
    return std::ranges::any_of(later, [&](const Matching& other) {
      const auto found = other.fills.find(fill.first);
      return found != other.fills.end() &&
             found->second.shape() == model.at(fill.first).sizes();
    });
  });
}

// An adapter can do little for a random matrix, and nothing for a norm.
void WarnOfFrozenNoise(const v1::LoraSettings& lora, const Model& model,
                       PretrainedWeights& found) {
  std::vector<std::string> fresh;
  std::vector<std::string> others;
  for (const nn::Weight& weight : model.Weights()) {
    if (!weight.is_parameter || nn::IsCopy(weight.name) ||
        MatchesAny({kAdapterPattern}, weight.name))
      continue;
    const bool stuck = !found.filling.Touches(weight.name) &&
                       !IsSaved(lora, weight.name) &&
                       !model.GroupOf(weight).frozen();
    (stuck ? fresh : others).push_back(weight.name);
  }
  if (fresh.empty()) return;
  found.warnings.push_back(absl::StrCat(
      "train.lora freezes weights that start fresh: ", ListNames(fresh, others),
      ". Load them with `pretrained`, or add them to "
      "train.lora.modules_to_save."));
}

}  // namespace

absl::StatusOr<PretrainedWeights> FindPretrained(const v1::Job& job,
                                                 const v1::Job& stored_job,
                                                 const Model& model,
                                                 bool check_sums) {
  const TensorMap tensors = model.Tensors();
  const std::vector<Source> sources = SourcesOf(job);
  const std::vector<Source> stored = SourcesOf(stored_job);
  PretrainedWeights found;
  std::vector<Matching> matchings;
  for (const Source& source : sources) {
    VLA_ASSIGN_OR_RETURN(
        Matching matching,
        WithContext(MatchSource(job, source.entry, tensors, check_sums),
                    source.key));
    found.filling.Add(matching.fills, source.key);
    matchings.push_back(std::move(matching));
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    Matching& matching = matchings[i];
    const std::string& key = sources[i].key;
    const v1::Pretrained& entry = stored.at(i).entry;
    const std::string origin =
        entry.has_job() ? "job " + entry.job() : entry.path();
    std::erase_if(matching.missing, [&](const std::string& name) {
      return found.filling.Touches(name) ||
             std::ranges::any_of(matchings, [&](const Matching& other) {
               return other.excused.contains(name);
             });
    });
    if (const std::string text = Complaint(sources[i], matching, tensors);
        !text.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat(key, ": ", origin, " does not fit the model. ", text));
    }
    for (const std::string& idle : matching.idle) {
      found.warnings.push_back(absl::StrCat(
          key, ".", idle, " applies to no tensor; correct it, or remove it"));
    }
    if (IsOverwritten(matching, std::span(matchings).subspan(i + 1), tensors)) {
      found.warnings.push_back(absl::StrCat(
          key,
          " has no effect, since later entries of `pretrained` fill all of its "
          "tensors; remove it, or make it the last entry"));
    }
    std::string& line = found.report.emplace_back(
        absl::StrCat(key, ": ", Counted(std::ssize(matching.fills), "tensor"),
                     " from ", origin));
    if (matching.passed_over > 0)
      absl::StrAppend(&line, ", passing over ", matching.passed_over);
  }
  if (!sources.empty()) found.report.push_back(found.filling.Describe(model));
  if (job.train().has_lora())
    WarnOfFrozenNoise(job.train().lora(), model, found);
  return found;
}

}  // namespace vla
