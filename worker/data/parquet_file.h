#ifndef VLA_WORKER_DATA_PARQUET_FILE_H_
#define VLA_WORKER_DATA_PARQUET_FILE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

// Reads columns as plain values, whatever types the writer chose. Errors name
// the file and the column. Not thread-safe.
class ParquetFile {
 public:
  struct Field {
    enum class Kind : uint8_t { kNumbers, kTexts, kPictures, kOther };
    std::string name;
    Kind kind;
    // Of the innermost values; for numbers, as NumPy names it.
    std::string type;
    bool is_list;

    bool operator==(const Field&) const = default;
  };

  // Any number of values for each row: lists of any depth are flattened.
  template <typename Value>
  struct Cells {
    std::span<const Value> operator[](int64_t row) const {
      return {values.data() + starts[row], values.data() + starts[row + 1]};
    }

    std::vector<Value> values;
    std::vector<int64_t> starts = {0};
  };

  // The bytes of a picture's file, or else its path.
  struct Picture {
    std::string content;
    bool is_path = false;

    bool operator==(const Picture&) const = default;
  };

  static absl::StatusOr<ParquetFile> Open(const fs::path& path);
  ParquetFile(ParquetFile&&) noexcept;
  ParquetFile& operator=(ParquetFile&&) noexcept;
  ~ParquetFile();

  int64_t rows() const;
  std::vector<Field> Fields() const;
  bool Has(const std::string& column, Field::Kind kind) const;
  // The first row of each row group.
  std::vector<int64_t> GroupStarts() const;

  // A missing number is NaN, and a missing text is empty. With a `group`, only
  // that row group is read.
  absl::StatusOr<Cells<double>> ReadNumbers(
      const std::string& column, std::optional<int> group = {}) const;
  absl::StatusOr<Cells<std::string>> ReadTexts(const std::string& column) const;
  // NaN for a row that has not exactly one number. Empty if there is no such
  // column of numbers.
  absl::StatusOr<std::vector<double>> ReadScalars(
      const std::string& column) const;
  // How many values the first row from `row` on has that has any; or 0.
  absl::StatusOr<int64_t> ReadWidth(const std::string& column,
                                    int64_t row) const;
  // Of one row group: from a binary or text column, or from a struct of `bytes`
  // and `path`.
  absl::StatusOr<std::vector<Picture>> ReadPictures(const std::string& column,
                                                    int group) const;

 private:
  struct Arrow;

  explicit ParquetFile(std::unique_ptr<Arrow> arrow);

  std::unique_ptr<Arrow> arrow_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_PARQUET_FILE_H_
