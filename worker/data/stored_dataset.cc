#include "worker/data/stored_dataset.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/base/text.h"
#include "worker/data/calvin_dataset.h"
#include "worker/data/joined_dataset.h"
#include "worker/data/lerobot_dataset.h"
#include "worker/models/needs.h"

namespace vla {

void TextColumnBuilder::Set(int64_t first_row, int64_t count,
                            const std::string& text) {
  const auto [entry, added] =
      positions_.try_emplace(text, static_cast<int32_t>(positions_.size()));
  if (added) column_.texts.push_back(text);
  std::fill_n(column_.rows.begin() + first_row, count, entry->second);
}

TextColumn TextColumnBuilder::Finish() && { return std::move(column_); }

absl::StatusOr<std::unique_ptr<StoredDataset>> StoredDataset::OpenAsItIs(
    const fs::path& root, const Wanted& wanted) {
  if (const std::vector<fs::path> members = DatasetsIn(root);
      !members.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        root.string(), " is a folder of ",
        Counted(std::ssize(members), "data set"),
        ", which a job takes as one. Here, give each in turn, such as ",
        members[0].string()));
  }
  if (!Exists(root / "meta")) {
    if (IsCalvinLmdb(root)) return OpenCalvin(OpenCalvinLmdb, root, wanted);
    if (IsCalvinFolder(root)) return OpenCalvin(OpenCalvinFolder, root, wanted);
  }
  return LeRobotDataset::OpenAsItIs(root, wanted);
}

absl::StatusOr<std::map<std::string, Column>> StoredDataset::ReadColumns(
    const std::vector<std::string>& names) const {
  for (const std::string& name : names) {
    if (const v1::Feature* feature = FindFeature(contents(), name);
        !feature || !feature->has_vector())
      return absl::NotFoundError("there is no vector named " + name);
  }
  std::map<std::string, Column> columns;
  for (auto& [name, salvage] : SalvageColumns(names)) {
    VLA_RETURN_IF_ERROR(salvage.errors.Verdict());
    columns[name] = std::move(salvage.column);
  }
  return columns;
}

absl::Status CheckFinite(std::span<const float> row, int64_t frame) {
  for (size_t element = 0; element < row.size(); ++element) {
    if (std::isfinite(row[element])) continue;
    return absl::DataLossError(
        absl::StrCat("element ", element, " of frame ", frame, " is ",
                     std::isnan(row[element]) ? "NaN or missing" : "infinite",
                     ". Mend or leave out the episode."));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Dataset>> OpenDataset(const fs::path& root,
                                                     const Wanted& wanted) {
  if (const std::vector<fs::path> members = DatasetsIn(root); !members.empty())
    return OpenJoined(members, wanted);
  VLA_ASSIGN_OR_RETURN(std::unique_ptr<StoredDataset> dataset,
                       StoredDataset::OpenAsItIs(root, wanted));
  VLA_RETURN_IF_ERROR(dataset->findings().Verdict());
  return dataset;
}

}  // namespace vla
