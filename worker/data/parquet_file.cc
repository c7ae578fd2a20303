#include "worker/data/parquet_file.h"

#include <fcntl.h>

#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "arrow/array.h"
#include "arrow/chunked_array.h"
#include "arrow/extension_type.h"
#include "arrow/io/file.h"
#include "arrow/memory_pool.h"
#include "arrow/type.h"
#include "arrow/util/float16.h"
#include "parquet/arrow/reader.h"
#include "parquet/file_reader.h"

namespace vla {
namespace {

// As opposed to damage, which Arrow also reports as an error of input.
bool MayPass(const arrow::Status& status) {
  return status.IsOutOfMemory() ||
         absl::StrContains(status.ToString(), "[errno ");
}

absl::Status FromArrow(const arrow::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (MayPass(status)) return absl::UnavailableError(status.ToString());
  return absl::DataLossError(status.message());
}

absl::Status WrongType(const arrow::Array& array, std::string_view wanted) {
  return absl::InvalidArgumentError(
      absl::StrCat("holds ", array.type()->ToString(), ", not ", wanted));
}

template <typename Array>
absl::Status AppendScalars(const arrow::Array& array,
                           std::vector<double>& out) {
  const auto& typed = static_cast<const Array&>(array);
  for (int64_t i = 0; i < typed.length(); ++i) {
    if (typed.IsNull(i)) {
      out.push_back(std::numeric_limits<double>::quiet_NaN());
    } else if constexpr (std::is_same_v<Array, arrow::HalfFloatArray>) {
      out.push_back(arrow::util::Float16::FromBits(typed.Value(i)).ToDouble());
    } else {
      out.push_back(static_cast<double>(typed.Value(i)));
    }
  }
  return absl::OkStatus();
}

absl::Status AppendNumbers(const arrow::Array& array, std::vector<double>& out);

template <typename Array>
absl::Status AppendLists(const arrow::Array& array, std::vector<double>& out) {
  const auto& lists = static_cast<const Array&>(array);
  if (lists.length() == 0) return absl::OkStatus();
  if (lists.null_count() > 0) return absl::DataLossError("has empty rows");
  const int64_t length = lists.value_length(0);
  for (int64_t i = 1; i < lists.length(); ++i) {
    if (lists.value_length(i) != length) {
      return absl::DataLossError(absl::StrCat("has lists of both ", length,
                                              " and ", lists.value_length(i),
                                              " values"));
    }
  }
  return AppendNumbers(
      *lists.values()->Slice(lists.value_offset(0), length * lists.length()),
      out);
}

absl::Status AppendNumbers(const arrow::Array& array,
                           std::vector<double>& out) {
  switch (array.type_id()) {
    case arrow::Type::BOOL:
      return AppendScalars<arrow::BooleanArray>(array, out);
    case arrow::Type::INT8:
      return AppendScalars<arrow::Int8Array>(array, out);
    case arrow::Type::INT16:
      return AppendScalars<arrow::Int16Array>(array, out);
    case arrow::Type::INT32:
      return AppendScalars<arrow::Int32Array>(array, out);
    case arrow::Type::INT64:
      return AppendScalars<arrow::Int64Array>(array, out);
    case arrow::Type::UINT8:
      return AppendScalars<arrow::UInt8Array>(array, out);
    case arrow::Type::UINT16:
      return AppendScalars<arrow::UInt16Array>(array, out);
    case arrow::Type::UINT32:
      return AppendScalars<arrow::UInt32Array>(array, out);
    case arrow::Type::UINT64:
      return AppendScalars<arrow::UInt64Array>(array, out);
    case arrow::Type::HALF_FLOAT:
      return AppendScalars<arrow::HalfFloatArray>(array, out);
    case arrow::Type::FLOAT:
      return AppendScalars<arrow::FloatArray>(array, out);
    case arrow::Type::DOUBLE:
      return AppendScalars<arrow::DoubleArray>(array, out);
    case arrow::Type::LIST:
      return AppendLists<arrow::ListArray>(array, out);
    case arrow::Type::LARGE_LIST:
      return AppendLists<arrow::LargeListArray>(array, out);
    case arrow::Type::FIXED_SIZE_LIST:
      return AppendLists<arrow::FixedSizeListArray>(array, out);
    case arrow::Type::EXTENSION:
      return AppendNumbers(
          *static_cast<const arrow::ExtensionArray&>(array).storage(), out);
    default:
      return WrongType(array, "numbers");
  }
}

template <typename Array>
absl::Status AppendBinary(const arrow::Array& array,
                          std::vector<std::string>& out) {
  for (const auto& bytes : static_cast<const Array&>(array)) {
    out.emplace_back(bytes.value_or(""));
  }
  return absl::OkStatus();
}

absl::Status AppendBlobs(const arrow::Array& array,
                         std::vector<std::string>& out) {
  if (array.type_id() == arrow::Type::BINARY) {
    return AppendBinary<arrow::BinaryArray>(array, out);
  }
  if (array.type_id() == arrow::Type::LARGE_BINARY) {
    return AppendBinary<arrow::LargeBinaryArray>(array, out);
  }
  if (array.type_id() == arrow::Type::STRUCT) {
    const auto& fields = static_cast<const arrow::StructArray&>(array);
    if (const auto bytes = fields.GetFieldByName("bytes")) {
      return AppendBlobs(*bytes, out);
    }
  }
  return WrongType(array, "picture files");
}

}  // namespace

struct ParquetFile::Arrow {
  absl::StatusOr<arrow::ArrayVector> Read(const std::string& column,
                                          std::optional<int> group) const {
    const int index = schema->GetFieldIndex(column);
    if (index < 0) return absl::NotFoundError("is missing");
    std::shared_ptr<arrow::ChunkedArray> data;
    VLA_RETURN_IF_ERROR(
        FromArrow(group ? reader->RowGroup(*group)->Column(index)->Read(&data)
                        : reader->ReadColumn(index, &data)));
    const int64_t rows =
        group ? metadata->RowGroup(*group)->num_rows() : metadata->num_rows();
    if (data->length() != rows) return absl::DataLossError("lacks some rows");
    return data->chunks();
  }

  std::unique_ptr<parquet::arrow::FileReader> reader;
  std::shared_ptr<arrow::Schema> schema;
  std::shared_ptr<parquet::FileMetaData> metadata;
};

ParquetFile::ParquetFile(fs::path path, std::unique_ptr<Arrow> arrow)
    : path_(std::move(path)), arrow_(std::move(arrow)) {}
ParquetFile::ParquetFile(ParquetFile&&) noexcept = default;
ParquetFile& ParquetFile::operator=(ParquetFile&&) noexcept = default;
ParquetFile::~ParquetFile() = default;

absl::StatusOr<ParquetFile> ParquetFile::Open(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(Descriptor fd, OpenFile(path, O_RDONLY));
  auto arrow = std::make_unique<Arrow>();
  const arrow::Status status = [&] {
    arrow::MemoryPool* pool = arrow::system_memory_pool();
    ARROW_ASSIGN_OR_RAISE(auto file,
                          arrow::io::ReadableFile::Open(fd.Release(), pool));
    // Loader threads are all the parallelism that we want.
    parquet::ArrowReaderProperties properties(/*use_threads=*/false);
    properties.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(file, parquet::ReaderProperties(pool)));
    ARROW_ASSIGN_OR_RAISE(
        arrow->reader,
        builder.memory_pool(pool)->properties(properties)->Build());
    arrow->metadata = arrow->reader->parquet_reader()->metadata();
    return arrow->reader->GetSchema(&arrow->schema);
  }();
  if (status.ok()) return ParquetFile(path, std::move(arrow));
  if (MayPass(status)) return WithContext(FromArrow(status), path.string());
  return absl::DataLossError(absl::StrCat(
      path.string(), " is not a whole Parquet file (", status.message(),
      "). A recording or download may have been cut off, or it is a Git LFS "
      "pointer."));
}

int64_t ParquetFile::rows() const { return arrow_->metadata->num_rows(); }

bool ParquetFile::Has(const std::string& column) const {
  return arrow_->schema->GetFieldIndex(column) >= 0;
}

std::vector<int64_t> ParquetFile::GroupStarts() const {
  std::vector<int64_t> starts;
  int64_t row = 0;
  for (int group = 0; group < arrow_->metadata->num_row_groups(); ++group) {
    starts.push_back(row);
    row += arrow_->metadata->RowGroup(group)->num_rows();
  }
  return starts;
}

absl::Status ParquetFile::InColumn(const std::string& column,
                                   const absl::Status& status) const {
  return WithContext(status, absl::StrCat(path_.string(), ": column ", column));
}

absl::StatusOr<ParquetFile::Numbers> ParquetFile::ReadNumbers(
    const std::string& column) const {
  const auto chunks = arrow_->Read(column, std::nullopt);
  VLA_RETURN_IF_ERROR(InColumn(column, chunks.status()));
  Numbers numbers;
  int64_t rows_read = 0;
  for (const auto& chunk : *chunks) {
    VLA_RETURN_IF_ERROR(
        InColumn(column, AppendNumbers(*chunk, numbers.values)));
    if (rows_read == 0 && chunk->length() > 0) {
      numbers.width =
          static_cast<int>(std::ssize(numbers.values) / chunk->length());
    }
    rows_read += chunk->length();
    if (numbers.width == 0 ||
        std::ssize(numbers.values) != rows_read * numbers.width) {
      return InColumn(column, absl::DataLossError("has empty or uneven lists"));
    }
  }
  return numbers;
}

absl::StatusOr<std::vector<int64_t>> ParquetFile::ReadIntegers(
    const std::string& column) const {
  VLA_ASSIGN_OR_RETURN(const Numbers numbers, ReadNumbers(column));
  std::vector<int64_t> integers;
  for (const double value : numbers.values) {
    if (numbers.width != 1 || value != std::trunc(value) ||
        std::abs(value) > 0x1p53) {
      return InColumn(column, absl::DataLossError(
                                  "must have one whole number in each row"));
    }
    integers.push_back(static_cast<int64_t>(value));
  }
  return integers;
}

absl::StatusOr<std::vector<std::string>> ParquetFile::ReadBlobs(
    const std::string& column, int group) const {
  const auto chunks = arrow_->Read(column, group);
  VLA_RETURN_IF_ERROR(InColumn(column, chunks.status()));
  std::vector<std::string> blobs;
  for (const auto& chunk : *chunks) {
    VLA_RETURN_IF_ERROR(InColumn(column, AppendBlobs(*chunk, blobs)));
  }
  return blobs;
}

}  // namespace vla
