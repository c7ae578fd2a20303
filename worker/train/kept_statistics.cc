#include "worker/train/kept_statistics.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/base/json.h"
#include "common/base/proto_json.h"
#include "common/base/text.h"
#include "worker/models/normalizer.h"
#include "worker/train/checkpoint.h"

namespace vla {
namespace {

using Json = nlohmann::ordered_json;
using Numbers = google::protobuf::RepeatedField<double>;

constexpr char kPreprocessorFile[] = "policy_preprocessor.json";

// The normalising step of LeRobot's preprocessor.
class LeRobotNormalizer {
 public:
  LeRobotNormalizer(Json config, TensorMap state)
      : config_(std::move(config)), state_(std::move(state)) {}

  // `imagenet` says how the job's model takes its pictures.
  absl::StatusOr<v1::DatasetProfile> Profile(bool imagenet) const {
    v1::DatasetProfile profile;
    for (const auto& [name, declared] : config_.at("features").items()) {
      const auto type = declared.at("type").get<std::string>();
      const std::string mode = config_.at("norm_map").value(type, "IDENTITY");
      if (type == "VISUAL") {
        VLA_RETURN_IF_ERROR(CheckCamera(name, mode, imagenet));
        continue;
      }
      v1::Feature& feature = *profile.add_features();
      feature.set_name(name);
      VLA_ASSIGN_OR_RETURN(*feature.mutable_vector(), Vector(name, mode));
    }
    return profile;
  }

 private:
  // Undefined if there is none.
  at::Tensor Find(const std::string& key) const {
    const auto found = state_.find(key);
    return found == state_.end() ? at::Tensor()
                                 : found->second.flatten().to(at::kDouble);
  }

  bool Equals(const std::string& key, at::ArrayRef<float> expected) const {
    const at::Tensor stored = Find(key);
    return stored.defined() && stored.numel() == std::ssize(expected) &&
           stored.allclose(at::tensor(expected).to(at::kDouble));
  }

  absl::Status CheckCamera(const std::string& name, const std::string& mode,
                           bool imagenet) const {
    if (imagenet
            ? mode == "MEAN_STD" && Equals(name + ".mean", kImageNetMean) &&
                  Equals(name + ".std", kImageNetStd)
            : mode == "IDENTITY")
      return absl::OkStatus();
    return absl::FailedPreconditionError(
        Quoted(name) +
        (imagenet
             ? " was not normalised by ImageNet's statistics, as it is here"
             : " was normalised by statistics, and is not here"));
  }

  absl::StatusOr<v1::Feature::Vector> Vector(
      const std::string& name, const std::string& mode_name) const {
    v1::Normalization::Mode mode = v1::Normalization::IDENTITY;
    if (!v1::Normalization::Mode_Parse(mode_name, &mode)) {
      return absl::FailedPreconditionError(absl::StrCat(
          Quoted(name), " has the unknown normalisation ", Quoted(mode_name)));
    }
    v1::Feature::Vector vector;
    vector.set_normalization(mode);
    if (mode == v1::Normalization::IDENTITY) return vector;
    const bool centered = mode == v1::Normalization::MEAN_STD;
    const bool extremes = mode == v1::Normalization::MIN_MAX;
    at::Tensor low = Find(name + (extremes ? ".min" : ".q01"));
    at::Tensor high = Find(name + (extremes ? ".max" : ".q99"));
    if (centered)
      std::tie(low, high) =
          std::pair(Find(name + ".mean"), Find(name + ".std"));
    if (!low.defined() || !high.defined() || low.sizes() != high.sizes() ||
        !(low + high).isfinite().all().item<bool>()) {
      return absl::FailedPreconditionError("it has no sound statistics of " +
                                           Quoted(name));
    }
    // Those that the mode does not use follow from those that it does.
    const at::Tensor mean = centered ? low : (low + high) / 2;
    const at::Tensor spread = centered ? high : (high - low) / 2;
    v1::Feature::Statistics& statistics = *vector.mutable_statistics();
    const auto set = [](Numbers* numbers, const at::Tensor& values) {
      const auto* first = values.const_data_ptr<double>();
      numbers->Assign(first, first + values.numel());
    };
    set(statistics.mutable_mean(), mean);
    set(statistics.mutable_std(), spread);
    for (Numbers* numbers :
         {statistics.mutable_min(), statistics.mutable_q01()})
      set(numbers, mean - spread);
    for (Numbers* numbers :
         {statistics.mutable_max(), statistics.mutable_q99()})
      set(numbers, mean + spread);
    vector.set_width(statistics.mean_size());
    return vector;
  }

  Json config_;
  TensorMap state_;
};

absl::StatusOr<v1::DataProfile> ReadLeRobotProfile(const fs::path& folder,
                                                   bool imagenet) try {
  VLA_ASSIGN_OR_RETURN(const std::string text,
                       ReadFile(folder / kPreprocessorFile, 1 << 20));
  VLA_ASSIGN_OR_RETURN(const Json pipeline,
                       WithContext(ParseJsonObject(text), kPreprocessorFile));
  for (const Json& step : pipeline.at("steps")) {
    if (step.value("registry_name", "") != "normalizer_processor") continue;
    if (!step.contains("state_file"))
      return absl::FailedPreconditionError(
          absl::StrCat(kPreprocessorFile, " has no statistics"));
    const fs::path file = step.at("state_file").get<std::string>();
    VLA_ASSIGN_OR_RETURN(TensorMap state,
                         ReadSafetensors(folder / file.filename()));
    v1::DataProfile data;
    VLA_ASSIGN_OR_RETURN(*data.add_datasets(),
                         LeRobotNormalizer(step.at("config"), std::move(state))
                             .Profile(imagenet));
    return data;
  }
  return absl::FailedPreconditionError(
      absl::StrCat(kPreprocessorFile, " has no normalizer_processor"));
} catch (const Json::exception& error) {
  return absl::DataLossError(
      absl::StrCat(kPreprocessorFile, ": ", Printable(error.what())));
}

// A family says so by the normalisation of its cameras' windows.
bool UsesImageNet(const DataNeeds& needs, const v1::DataProfile& data) {
  return std::ranges::none_of(needs.windows, [&](const Window& window) {
    return FindFeature(data, window.feature)->has_camera() &&
           window.normalization != v1::Normalization::MEAN_STD;
  });
}

absl::StatusOr<v1::DataProfile> ReadProfile(const fs::path& folder,
                                            const v1::Job& job,
                                            const v1::DataProfile& data) {
  if (Exists(folder / kManifestSumFile)) {
    v1::Manifest manifest;
    VLA_RETURN_IF_ERROR(ReadJsonFile(folder / kManifestFile, manifest));
    return manifest.data();
  }
  if (Exists(folder / kPreprocessorFile)) {
    VLA_ASSIGN_OR_RETURN(const DataNeeds needs, FamilyOf(job).Needs(job, data));
    return ReadLeRobotProfile(folder, UsesImageNet(needs, data));
  }
  return absl::NotFoundError(absl::StrCat(
      "it is no folder with ", kManifestFile, " or ", kPreprocessorFile));
}

absl::StatusOr<const v1::DatasetProfile*> Counterpart(
    const v1::DatasetProfile& own, const v1::DataProfile& source) {
  std::vector<const v1::DatasetProfile*> robots;
  for (const v1::DatasetProfile& dataset : source.datasets()) {
    if (!dataset.conversations()) robots.push_back(&dataset);
  }
  if (robots.size() == 1) return robots[0];
  for (const auto key :
       {&v1::DatasetProfile::name, &v1::DatasetProfile::robot}) {
    for (const v1::DatasetProfile* dataset : robots) {
      if ((dataset->*key)() == (own.*key)()) return dataset;
    }
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "none of its data sets has the name or the robot of ", own.name()));
}

absl::Status Keep(const v1::DatasetProfile& source, v1::Feature& feature) {
  v1::Feature::Vector& own = *feature.mutable_vector();
  const auto differs = [&](const auto&... how) {
    return absl::FailedPreconditionError(
        absl::StrCat("there ", feature.name(), " ", how...));
  };
  const v1::Feature* found = FindFeature(source, feature.name());
  if (found == nullptr) return differs("is missing");
  const v1::Feature::Vector& kept = found->vector();
  if (kept.normalization() != own.normalization()) {
    return differs("is normalised by ",
                   absl::AsciiStrToLower(
                       v1::Normalization::Mode_Name(kept.normalization())),
                   ", which data.normalization must then be too");
  }
  if (!std::ranges::equal(kept.origins(), own.origins()))
    return differs("has other relative_actions");
  if (own.normalization() == v1::Normalization::IDENTITY)
    return absl::OkStatus();
  const v1::Feature::Statistics& statistics = kept.statistics();
  for (const Numbers* numbers : {&statistics.mean(), &statistics.std(),
                                 &statistics.min(), &statistics.max()}) {
    if (numbers->size() != own.width())
      return differs("has ", numbers->size(), " elements, not ", own.width());
  }
  *own.mutable_statistics() = statistics;
  return absl::OkStatus();
}

absl::Status KeepFrom(const fs::path& folder, const v1::Job& job,
                      v1::DataProfile& data) {
  VLA_ASSIGN_OR_RETURN(const v1::DataProfile source,
                       ReadProfile(folder, job, data));
  for (v1::DatasetProfile& dataset : *data.mutable_datasets()) {
    if (dataset.conversations()) continue;
    VLA_ASSIGN_OR_RETURN(const auto* kept, Counterpart(dataset, source));
    for (v1::Feature& feature : *dataset.mutable_features()) {
      if (feature.has_vector()) VLA_RETURN_IF_ERROR(Keep(*kept, feature));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status KeepStatistics(const v1::Job& job, v1::DataProfile& data) {
  for (int i = 0; i < job.pretrained_size(); ++i) {
    const v1::Pretrained& entry = job.pretrained(i);
    if (!entry.keep_statistics()) continue;
    const absl::Status status = KeepFrom(entry.path(), job, data);
    if (status.ok()) continue;
    return {status.code(),
            absl::StrCat("pretrained.", i, ".keep_statistics: ", entry.path(),
                         ": ", status.message(),
                         ". Without that key, this job's data is measured.")};
  }
  return absl::OkStatus();
}

}  // namespace vla
