#include "worker/data/modality.h"

#include <string>
#include <utility>

#include "worker/data/records.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

class ModalityReader {
 public:
  ModalityReader(const Wanted& wanted, v1::DatasetProfile& contents,
                 Findings& findings)
      : wanted_(wanted), contents_(contents), findings_(findings) {}

  std::vector<Alias> Read(const fs::path& path, const Record& file) && {
    for (const std::string section :
         {"state", "action", "video", "annotation"}) {
      const Record& entries = ValueAt(file, section);
      if (!entries.is_object()) continue;
      for (const auto& [name, entry] : entries.items()) {
        Alias alias = {absl::StrCat(section, ".", name),
                       TextAt(entry, "original_key")};
        const std::string place = absl::StrCat(path.string(), ": ", alias.name);
        if (section == "video") {
          AddCamera(name, std::move(alias));
        } else if (section == "annotation") {
          AddAnnotation(std::move(alias));
        } else {
          if (alias.feature.empty())
            alias.feature = section == "state" ? kState : kAction;
          findings_.Fail(WithContext(AddSlice(entry, std::move(alias)), place));
        }
      }
    }
    return std::move(aliases_);
  }

 private:
  absl::Status AddSlice(const Record& entry, Alias alias) {
    const v1::Feature* feature = FindFeature(contents_, alias.feature);
    if (!feature || !feature->has_vector()) {
      return absl::DataLossError(absl::StrCat(
          "is in ", alias.feature,
          ", but the data files have no such vector; mend its original_key"));
    }
    const auto start = CountAt(entry, "start");
    const auto end = CountAt(entry, "end");
    if (!start || !end || *start > *end)
      return BadKey("start", "a whole number, and no more than the key end");
    if (*end > feature->vector().width()) {
      return absl::DataLossError(absl::StrCat(
          "ends at ", *end, ", but ", alias.feature, " has ",
          feature->vector().width(), " elements in the data files; mend it"));
    }
    alias.begin = static_cast<int>(*start);
    alias.end = static_cast<int>(*end);
    alias.absolute = ValueAt(entry, "absolute") != false;
    if (alias.begin < alias.end) aliases_.push_back(std::move(alias));
    return absl::OkStatus();
  }

  void AddCamera(const std::string& name, Alias alias) {
    if (alias.feature.empty()) {
      alias.feature =
          FindFeature(contents_, name) ? name : "observation.images." + name;
    }
    if (const v1::Feature* feature = FindFeature(contents_, alias.feature);
        feature && feature->has_camera()) {
      aliases_.push_back(std::move(alias));
    } else if (wanted_.camera(alias.feature)) {
      WarnOfMissing(alias);
    }
  }

  void AddAnnotation(Alias alias) {
    if (alias.feature.empty()) alias.feature = alias.name;
    if (alias.feature == "task_index") alias.feature = kTask;
    for (v1::Feature& feature : *contents_.mutable_features()) {
      if (feature.name() != alias.feature ||
          (!feature.has_text() && feature.vector().width() != 1))
        continue;
      feature.mutable_text();
      if (alias.name != alias.feature) aliases_.push_back(std::move(alias));
      return;
    }
    WarnOfMissing(alias);
  }

  void WarnOfMissing(const Alias& alias) {
    findings_.Warn(
        "modality", alias.name,
        absl::StrCat("meta/modality.json has ", alias.name, " stand for ",
                     alias.feature, ", which the files lack; leaving it out"));
  }

  const Wanted& wanted_;
  v1::DatasetProfile& contents_;
  Findings& findings_;
  std::vector<Alias> aliases_;
};

}  // namespace

std::vector<Alias> ReadModality(const fs::path& path, const Wanted& wanted,
                                v1::DatasetProfile& contents,
                                Findings& findings) {
  if (!Exists(path)) return {};
  const absl::StatusOr<Record> file = ReadRecord(path);
  findings.Fail(file.status());
  if (!file.ok()) return {};
  return ModalityReader(wanted, contents, findings).Read(path, *file);
}

}  // namespace vla
