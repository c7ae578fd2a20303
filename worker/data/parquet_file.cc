#include "worker/data/parquet_file.h"

#include <fcntl.h>

#include <cmath>
#include <numeric>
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
#include "parquet/arrow/schema.h"
#include "parquet/file_reader.h"
#include "worker/data/findings.h"

namespace vla {
namespace {

using Field = ParquetFile::Field;
using Type = arrow::Type;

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

bool IsList(Type::type id) {
  return id == Type::LIST || id == Type::LARGE_LIST ||
         id == Type::FIXED_SIZE_LIST;
}

Field Describe(const arrow::Field& field) {
  Field described = {field.name(), Field::Kind::kOther, "", false};
  const arrow::DataType* type = field.type().get();
  while (type->id() == Type::EXTENSION || IsList(type->id())) {
    described.is_list |= IsList(type->id());
    type = IsList(type->id()) ? type->field(0)->type().get()
                              : static_cast<const arrow::ExtensionType*>(type)
                                    ->storage_type()
                                    .get();
  }
  const Type::type id =
      type->id() == Type::DICTIONARY
          ? static_cast<const arrow::DictionaryType*>(type)->value_type()->id()
          : type->id();
  described.type = arrow::is_floating(id)
                       ? absl::StrCat("float", arrow::bit_width(id))
                       : type->name();
  if (id == Type::BOOL || arrow::is_integer(id) || arrow::is_floating(id)) {
    described.kind = Field::Kind::kNumbers;
  } else if (arrow::is_string(id) || id == Type::STRING_VIEW) {
    described.kind = Field::Kind::kTexts;
  } else if (!described.is_list &&
             (arrow::is_binary(id) || id == Type::BINARY_VIEW ||
              (id == Type::STRUCT &&
               static_cast<const arrow::StructType*>(type)->GetFieldByName(
                   "bytes")))) {
    described.kind = Field::Kind::kPictures;
  }
  return described;
}

// The innermost values of a column, and where in them each row starts.
struct Leaves {
  explicit Leaves(std::shared_ptr<arrow::Array> column)
      : array(std::move(column)), starts(array->length() + 1) {
    std::iota(starts.begin(), starts.end(), 0);
    while (true) {
      if (array->type_id() == Type::EXTENSION) {
        array = static_cast<const arrow::ExtensionArray&>(*array).storage();
      } else if (!Enter<arrow::ListArray>() &&
                 !Enter<arrow::LargeListArray>() &&
                 !Enter<arrow::FixedSizeListArray>()) {
        return;
      }
    }
  }

  template <typename Lists>
  bool Enter() {
    if (array->type_id() != Lists::TypeClass::type_id) return false;
    const auto& lists = static_cast<const Lists&>(*array);
    for (int64_t& start : starts)
      start = lists.length() == 0 ? 0 : lists.value_offset(start);
    array = lists.values();
    return true;
  }

  std::shared_ptr<arrow::Array> array;
  std::vector<int64_t> starts;
};

template <typename Array>
bool AppendAs(const Leaves& leaves, std::vector<double>& out) {
  if (leaves.array->type_id() != Array::TypeClass::type_id) return false;
  const auto& typed = static_cast<const Array&>(*leaves.array);
  for (int64_t i = leaves.starts.front(); i < leaves.starts.back(); ++i) {
    if (typed.IsNull(i)) {
      out.push_back(NAN);
    } else if constexpr (std::is_same_v<Array, arrow::HalfFloatArray>) {
      out.push_back(arrow::util::Float16::FromBits(typed.Value(i)).ToDouble());
    } else {
      out.push_back(static_cast<double>(typed.Value(i)));
    }
  }
  return true;
}

template <typename... Arrays>
bool AppendAsAny(const Leaves& leaves, std::vector<double>& out) {
  return (AppendAs<Arrays>(leaves, out) || ...);
}

bool Append(const Leaves& leaves, std::vector<double>& out) {
  return AppendAsAny<arrow::FloatArray, arrow::DoubleArray, arrow::Int64Array,
                     arrow::Int32Array, arrow::Int16Array, arrow::Int8Array,
                     arrow::UInt64Array, arrow::UInt32Array, arrow::UInt16Array,
                     arrow::UInt8Array, arrow::BooleanArray,
                     arrow::HalfFloatArray>(leaves, out);
}

// Empty where the array has neither text nor bytes.
std::string_view BytesAt(const arrow::Array& array, int64_t i) {
  if (array.IsNull(i)) return {};
  if (arrow::is_binary_like(array.type_id()))
    return static_cast<const arrow::BinaryArray&>(array).GetView(i);
  if (arrow::is_large_binary_like(array.type_id()))
    return static_cast<const arrow::LargeBinaryArray&>(array).GetView(i);
  if (arrow::is_binary_view_like(array.type_id()))
    return static_cast<const arrow::BinaryViewArray&>(array).GetView(i);
  if (array.type_id() != Type::DICTIONARY) return {};
  const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
  return BytesAt(*coded.dictionary(), coded.GetValueIndex(i));
}

bool Append(const Leaves& leaves, std::vector<std::string>& out) {
  if (Describe({"", leaves.array->type()}).kind != Field::Kind::kTexts)
    return false;
  for (int64_t i = leaves.starts.front(); i < leaves.starts.back(); ++i)
    out.emplace_back(BytesAt(*leaves.array, i));
  return true;
}

void AppendPictures(const std::shared_ptr<arrow::Array>& column,
                    std::vector<ParquetFile::Picture>& out) {
  std::shared_ptr<arrow::Array> bytes = column;
  std::shared_ptr<arrow::Array> paths;
  if (column->type_id() == Type::STRUCT) {
    const auto& fields = static_cast<const arrow::StructArray&>(*column);
    bytes = fields.GetFieldByName("bytes");
    paths = fields.GetFieldByName("path");
  } else if (Describe({"", column->type()}).kind == Field::Kind::kTexts) {
    std::swap(bytes, paths);
  }
  for (int64_t i = 0; i < column->length(); ++i) {
    const std::string_view content = bytes ? BytesAt(*bytes, i) : "";
    const std::string_view path =
        content.empty() && paths ? BytesAt(*paths, i) : "";
    out.push_back({std::string(path.empty() ? content : path), !path.empty()});
  }
}

}  // namespace

struct ParquetFile::Arrow {
  absl::Status In(const std::string& column, const absl::Status& status) const {
    if (status.ok()) return status;
    return WithContext(status,
                       absl::StrCat(path.string(), ": column ", column));
  }

  absl::StatusOr<int> Find(const std::string& column) const {
    const int index = schema->GetFieldIndex(column);
    if (index >= 0) return index;
    return absl::NotFoundError(
        absl::StrCat(path.string(), " has no column ", column));
  }

  absl::StatusOr<arrow::ArrayVector> Read(const std::string& column,
                                          std::optional<int> group) const {
    VLA_ASSIGN_OR_RETURN(const int index, Find(column));
    std::shared_ptr<arrow::ChunkedArray> data;
    VLA_RETURN_IF_ERROR(In(
        column,
        FromArrow(group ? reader->RowGroup(*group)->Column(index)->Read(&data)
                        : reader->ReadColumn(index, &data))));
    const int64_t rows =
        group ? metadata->RowGroup(*group)->num_rows() : metadata->num_rows();
    if (data->length() == rows) return data->chunks();
    return In(column, absl::DataLossError("lacks some rows"));
  }

  template <typename Value>
  absl::StatusOr<Cells<Value>> ReadCells(const std::string& column,
                                         std::string_view wanted,
                                         std::optional<int> group = {}) const {
    VLA_ASSIGN_OR_RETURN(const auto chunks, Read(column, group));
    Cells<Value> cells;
    if (!group) cells.starts.reserve(metadata->num_rows() + 1);
    for (const auto& chunk : chunks) {
      const Leaves leaves(chunk);
      if (cells.values.empty()) cells.values.reserve(leaves.array->length());
      const int64_t shift = std::ssize(cells.values) - leaves.starts.front();
      if (!Append(leaves, cells.values)) {
        return In(column,
                  absl::DataLossError(absl::StrCat(
                      "holds ", chunk->type()->ToString(), ", not ", wanted)));
      }
      for (const int64_t end : std::span(leaves.starts).subspan(1))
        cells.starts.push_back(end + shift);
    }
    return cells;
  }

  fs::path path;
  std::unique_ptr<parquet::arrow::FileReader> reader;
  std::shared_ptr<arrow::Schema> schema;
  std::shared_ptr<parquet::FileMetaData> metadata;
};

ParquetFile::ParquetFile(std::unique_ptr<Arrow> arrow)
    : arrow_(std::move(arrow)) {}
ParquetFile::ParquetFile(ParquetFile&&) noexcept = default;
ParquetFile& ParquetFile::operator=(ParquetFile&&) noexcept = default;
ParquetFile::~ParquetFile() = default;

absl::StatusOr<ParquetFile> ParquetFile::Open(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(Descriptor fd, OpenFile(path, O_RDONLY));
  auto arrow = std::make_unique<Arrow>();
  arrow->path = path;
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
    // GetSchema would decode the writer's schema a second time.
    arrow::FieldVector fields;
    for (const auto& column : arrow->reader->manifest().schema_fields)
      fields.push_back(column.field);
    arrow->schema = arrow::schema(std::move(fields));
    return arrow::Status::OK();
  }();
  if (status.ok()) return ParquetFile(std::move(arrow));
  if (MayPass(status)) return WithContext(FromArrow(status), path.string());
  return NotWhole(path, "Parquet");
}

int64_t ParquetFile::rows() const { return arrow_->metadata->num_rows(); }

std::vector<Field> ParquetFile::Fields() const {
  std::vector<Field> fields;
  for (const auto& field : arrow_->schema->fields())
    fields.push_back(Describe(*field));
  return fields;
}

bool ParquetFile::Has(const std::string& column, Field::Kind kind) const {
  const auto field = arrow_->schema->GetFieldByName(column);
  return field && Describe(*field).kind == kind;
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

absl::StatusOr<ParquetFile::Cells<double>> ParquetFile::ReadNumbers(
    const std::string& column, std::optional<int> group) const {
  return arrow_->ReadCells<double>(column, "numbers", group);
}

absl::StatusOr<ParquetFile::Cells<std::string>> ParquetFile::ReadTexts(
    const std::string& column) const {
  return arrow_->ReadCells<std::string>(column, "text");
}

absl::StatusOr<std::vector<double>> ParquetFile::ReadScalars(
    const std::string& column) const {
  std::vector<double> scalars;
  if (!Has(column, Field::Kind::kNumbers)) return scalars;
  VLA_ASSIGN_OR_RETURN(const Cells<double> cells, ReadNumbers(column));
  scalars.resize(rows());
  for (int64_t row = 0; row < std::ssize(scalars); ++row)
    scalars[row] = cells[row].size() == 1 ? cells[row][0] : NAN;
  return scalars;
}

absl::StatusOr<int64_t> ParquetFile::ReadWidth(const std::string& column,
                                               int64_t row) const {
  // A few rows at a time, since one may hold a whole depth map.
  constexpr int64_t kBatchRows = 16;
  VLA_ASSIGN_OR_RETURN(const int index, arrow_->Find(column));
  std::unique_ptr<parquet::arrow::ColumnReader> reader;
  VLA_RETURN_IF_ERROR(
      arrow_->In(column, FromArrow(arrow_->reader->GetColumn(index, &reader))));
  for (int64_t next = 0; next < rows();) {
    std::shared_ptr<arrow::ChunkedArray> batch;
    VLA_RETURN_IF_ERROR(
        arrow_->In(column, FromArrow(reader->NextBatch(kBatchRows, &batch))));
    if (!batch || batch->length() == 0) break;
    for (const auto& chunk : batch->chunks()) {
      const Leaves leaves(chunk);
      for (int64_t i = 0; i < chunk->length(); ++i, ++next) {
        const int64_t width = leaves.starts[i + 1] - leaves.starts[i];
        if (next >= row && width > 0) return width;
      }
    }
  }
  return 0;
}

absl::StatusOr<std::vector<ParquetFile::Picture>> ParquetFile::ReadPictures(
    const std::string& column, int group) const {
  VLA_ASSIGN_OR_RETURN(const auto chunks, arrow_->Read(column, group));
  std::vector<Picture> pictures;
  for (const auto& chunk : chunks) AppendPictures(chunk, pictures);
  return pictures;
}

}  // namespace vla
