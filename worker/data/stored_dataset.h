// What the formats of data sets on disk have in common.
#ifndef VLA_WORKER_DATA_STORED_DATASET_H_
#define VLA_WORKER_DATA_STORED_DATASET_H_

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/data/dataset.h"
#include "worker/data/findings.h"

namespace vla {

// Builds a TextColumn in which each text stands once.
class TextColumnBuilder {
 public:
  explicit TextColumnBuilder(int64_t rows) { column_.rows.resize(rows); }

  void Set(int64_t first_row, int64_t count, const std::string& text);
  TextColumn Finish() &&;

 private:
  TextColumn column_;
  std::map<std::string, int32_t> positions_;
};

struct Instructions {
  // Has no texts if the data set has no instructions.
  TextColumn column;
  // They count only for a model that reads instructions.
  Findings errors;
};

// For those who look into a data set. Training takes OpenDataset().
class StoredDataset : public Dataset {
 public:
  // A column as far as it can be read.
  struct Salvage {
    Column column;
    // Those whose values are all there and finite.
    std::vector<Episode> whole;
    // One for each of the others, or for its file.
    Findings errors;
  };

  // Fails only where nothing can be read. With errors in findings(), episodes
  // may be missing, even all, or lack their frames.
  static absl::StatusOr<std::unique_ptr<StoredDataset>> OpenAsItIs(
      const fs::path& root, const Wanted& wanted = {});

  // For people, such as "LeRobot v3.0".
  virtual std::string format() const = 0;
  virtual const Findings& findings() const = 0;
  virtual const Instructions& instructions() const = 0;
  // REQUIRES: each is a vector of contents().
  virtual std::map<std::string, Salvage> SalvageColumns(
      const std::vector<std::string>& names) const = 0;

  absl::StatusOr<std::map<std::string, Column>> ReadColumns(
      const std::vector<std::string>& names) const final;
};

// The error for a value of that frame that is not finite, if any is.
absl::Status CheckFinite(std::span<const float> row, int64_t frame);

}  // namespace vla

#endif  // VLA_WORKER_DATA_STORED_DATASET_H_
