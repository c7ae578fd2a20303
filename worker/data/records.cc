#include "worker/data/records.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/json.h"
#include "worker/data/parquet_file.h"

namespace vla {
namespace {

using Kind = ParquetFile::Field::Kind;
using Take = absl::FunctionRef<absl::Status(const Record&)>;

constexpr int64_t kMaxRecordBytes = 64 << 20;
constexpr int64_t kMaxListBytes = int64_t{4} << 30;
// Past this, it is not the right kind of file.
constexpr size_t kMaxErrors = 20;

absl::StatusOr<std::string> ReadText(const fs::path& path, int64_t max_bytes) {
  VLA_ASSIGN_OR_RETURN(std::string text, ReadFile(path, max_bytes));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return absl::InvalidArgumentError(path.string() +
                                      " is UTF-16; save it as UTF-8");
  }
  return text;
}

absl::Status ReadLines(const fs::path& path, Take take,
                       std::vector<absl::Status>& errors) {
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadText(path, kMaxListBytes));
  int64_t number = 0;
  for (std::string_view line : absl::StrSplit(
           text, text.find('\n') == std::string::npos ? '\r' : '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF"));
    if (line.empty()) continue;
    const absl::StatusOr<Record> record = ParseJsonObject(line);
    const absl::Status status = record.ok() ? take(*record) : record.status();
    if (status.ok()) continue;
    errors.push_back(
        WithContext(status, absl::StrCat(path.string(), ":", number)));
    if (errors.size() == kMaxErrors) break;
  }
  return absl::OkStatus();
}

template <typename Value>
struct TableColumn {
  void AddTo(Record& record, int64_t row) const {
    const std::span<const Value> cell = cells[row];
    record[field.name] =
        field.is_list ? Record(std::vector<Value>(cell.begin(), cell.end()))
                      : Record(cell[0]);
  }

  ParquetFile::Field field;
  ParquetFile::Cells<Value> cells = {};
};

absl::Status ReadTable(const fs::path& path, Take take,
                       absl::FunctionRef<bool(const std::string&)> wanted,
                       std::vector<absl::Status>& errors) {
  VLA_ASSIGN_OR_RETURN(const ParquetFile table, ParquetFile::Open(path));
  std::vector<TableColumn<double>> numbers;
  std::vector<TableColumn<std::string>> texts;
  for (const ParquetFile::Field& field : table.Fields()) {
    if (!wanted(field.name)) continue;
    if (field.kind == Kind::kNumbers) {
      numbers.push_back({field});
      VLA_ASSIGN_OR_RETURN(numbers.back().cells, table.ReadNumbers(field.name));
    } else if (field.kind == Kind::kTexts) {
      texts.push_back({field});
      VLA_ASSIGN_OR_RETURN(texts.back().cells, table.ReadTexts(field.name));
    }
  }
  for (int64_t row = 0; row < table.rows() && errors.size() < kMaxErrors;
       ++row) {
    Record record = Record::object();
    for (const auto& column : numbers) column.AddTo(record, row);
    for (const auto& column : texts) column.AddTo(record, row);
    if (const absl::Status status = take(record); !status.ok()) {
      errors.push_back(
          WithContext(status, absl::StrCat(path.string(), ": row ", row)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Record> ReadRecord(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadText(path, kMaxRecordBytes));
  return WithContext(ParseJsonObject(text), path.string());
}

std::vector<absl::Status> ReadRecords(
    const fs::path& path, Take take,
    absl::FunctionRef<bool(const std::string&)> wanted) {
  std::vector<absl::Status> errors;
  const absl::Status status = path.extension() == ".parquet"
                                  ? ReadTable(path, take, wanted, errors)
                                  : ReadLines(path, take, errors);
  if (!status.ok()) errors.push_back(status);
  return errors;
}

const Record& ValueAt(const Record& record, std::string_view key) {
  static const Record nothing;
  const auto found = record.find(key);
  return found == record.end() ? nothing : *found;
}

std::string TextAt(const Record& record, std::string_view key) {
  const Record& value = ValueAt(record, key);
  return value.is_string() ? value.get<std::string>() : "";
}

double NumberAt(const Record& record, std::string_view key) {
  const Record& value = ValueAt(record, key);
  if (value.is_number()) return value.get<double>();
  double number = 0;
  return absl::SimpleAtod(TextAt(record, key), &number) ? number : NAN;
}

std::optional<int64_t> CountAt(const Record& record, std::string_view key) {
  const double number = NumberAt(record, key);
  if (number >= 0 && number < 0x1p53 && number == std::trunc(number))
    return static_cast<int64_t>(number);
  return std::nullopt;
}

absl::Status BadKey(std::string_view key, std::string_view expected) {
  return absl::InvalidArgumentError(
      absl::StrCat("the key ", key, " must be ", expected));
}

}  // namespace vla
