#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/base/text.h"
#include "worker/data/joined_dataset.h"
#include "worker/inspect/checks.h"
#include "worker/inspect/inspect.h"
#include "worker/models/needs.h"

namespace vla {
namespace {

void WarnOfEmptyTasks(const StoredDataset& dataset, Findings& findings) {
  const TextColumn& tasks = dataset.instructions().column;
  if (tasks.texts.empty()) {
    findings.Warn(
        "every task text is empty or missing, so a model cannot be told what "
        "to do");
    return;
  }
  std::vector<int64_t> empty;
  for (const Episode& episode : dataset.episodes()) {
    if (std::ranges::any_of(
            std::span(tasks.rows).subspan(episode.first_row, episode.length),
            [&](int32_t task) {
              return absl::StripAsciiWhitespace(tasks.texts[task]).empty();
            }))
      empty.push_back(episode.index);
  }
  if (!empty.empty())
    findings.Warn("the task text is empty in " + Numbered("episode", empty));
}

void CheckTexts(const StoredDataset& dataset, Findings& findings) {
  findings.Add(dataset.instructions().errors);
  if (dataset.instructions().errors.errors().empty())
    WarnOfEmptyTasks(dataset, findings);
  for (const v1::Feature& feature : dataset.contents().features()) {
    if (!feature.has_text() || feature.name() == kTask) continue;
    if (const auto texts = dataset.ReadTexts(feature.name()); !texts.ok()) {
      findings.Warn(absl::StrCat(texts.status().message(),
                                 " (only a job that reads ", feature.name(),
                                 " would be refused)"));
    }
  }
}

void WarnOfNoAction(const StoredDataset& dataset, Findings& findings) {
  if (FindFeature(dataset.contents(), kAction) ||
      std::ranges::any_of(dataset.aliases(), [](const Alias& alias) {
        return alias.name.starts_with("action.");
      }))
    return;
  findings.Warn(
      "there is no column named action, so a job has to choose one with "
      "`columns`; `vlactl data info` lists them");
}

Record CheckOne(const fs::path& root, bool deep) {
  Findings findings;
  Record report = {{"episodes", 0}, {"frames", 0}, {"decoded_frames", 0}};
  const auto opened = StoredDataset::OpenAsItIs(root);
  findings.Fail(opened.status());
  if (opened.ok()) findings.Add((*opened)->findings());
  if (opened.ok() && !(*opened)->episodes().empty()) {
    const StoredDataset& dataset = **opened;
    WarnOfNoAction(dataset, findings);
    const MeasuredVectors vectors = MeasureVectors(dataset);
    CheckValues(dataset, vectors, findings);
    CheckSpreads(dataset, vectors, findings);
    CheckTexts(dataset, findings);
    if (const LeRobotDataset* lerobot = AsLeRobot(dataset))
      CheckStoredStatistics(*lerobot, vectors, findings);
    report["episodes"] = dataset.episodes().size();
    report["frames"] = CountRows(dataset.episodes());
    report["decoded_frames"] = CheckCameras(dataset, deep, findings);
  }
  report["errors"] = findings.Errors();
  report["warnings"] = findings.Warnings();
  return report;
}

}  // namespace

Record CheckDataset(const fs::path& root, bool deep) {
  const std::vector<fs::path> members = DatasetsIn(root);
  if (members.empty()) return CheckOne(root, deep);
  Record all;
  for (const fs::path& member : members) {
    const Record own = CheckOne(member, deep);
    for (const auto& [key, value] : own.items()) {
      if (!all.contains(key))
        all[key] = value.is_array() ? Record::array() : Record(0);
      if (!value.is_array()) {
        all[key] = all[key].get<int64_t>() + value.get<int64_t>();
        continue;
      }
      for (const std::string line : value)
        all[key].push_back(Printable(member.filename().string()) + ": " + line);
    }
  }
  return all;
}

}  // namespace vla
