#ifndef VLA_WORKER_DATA_PARQUET_FILE_H_
#define VLA_WORKER_DATA_PARQUET_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla {

// Reads columns as plain values, whatever types the writer chose. Errors name
// the file and the column. Not thread-safe.
class ParquetFile {
 public:
  // `width` numbers for each row.
  struct Numbers {
    int width = 1;
    std::vector<double> values;
  };

  static absl::StatusOr<ParquetFile> Open(const fs::path& path);
  ParquetFile(ParquetFile&&) noexcept;
  ParquetFile& operator=(ParquetFile&&) noexcept;
  ~ParquetFile();

  int64_t rows() const;
  bool Has(const std::string& column) const;
  // The first row of each row group.
  std::vector<int64_t> GroupStarts() const;

  // Scalars, or lists of equal length to any depth. A missing number is NaN.
  absl::StatusOr<Numbers> ReadNumbers(const std::string& column) const;
  // One whole number for each row.
  absl::StatusOr<std::vector<int64_t>> ReadIntegers(
      const std::string& column) const;
  // A binary column, or the `bytes` of a struct column, in one row group.
  absl::StatusOr<std::vector<std::string>> ReadBlobs(const std::string& column,
                                                     int group) const;

 private:
  struct Arrow;

  ParquetFile(fs::path path, std::unique_ptr<Arrow> arrow);
  absl::Status InColumn(const std::string& column,
                        const absl::Status& status) const;

  fs::path path_;
  std::unique_ptr<Arrow> arrow_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_PARQUET_FILE_H_
