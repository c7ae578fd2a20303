#include "worker/weights/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string_view>

#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

struct TypeName {
  std::string_view name;
  at::ScalarType type;
};
constexpr auto kTypes =
    std::to_array<TypeName>({{"F64", at::kDouble},
                             {"F32", at::kFloat},
                             {"F16", at::kHalf},
                             {"BF16", at::kBFloat16},
                             {"F8_E4M3", at::kFloat8_e4m3fn},
                             {"F8_E5M2", at::kFloat8_e5m2},
                             {"C64", at::kComplexFloat},
                             {"I64", at::kLong},
                             {"I32", at::kInt},
                             {"I16", at::kShort},
                             {"I8", at::kChar},
                             {"U64", at::kUInt64},
                             {"U32", at::kUInt32},
                             {"U16", at::kUInt16},
                             {"U8", at::kByte},
                             {"BOOL", at::kBool}});

std::string Describe(at::ScalarType type, at::IntArrayRef shape) {
  return c10::toString(type) + FormatShape(shape);
}

// Throws as nlohmann::json does, which by itself would round 1.5.
std::vector<int64_t> Counts(const nlohmann::json& list) {
  std::vector<int64_t> counts;
  for (const auto& item : list.get_ref<const nlohmann::json::array_t&>()) {
    counts.push_back(static_cast<int64_t>(
        item.get_ref<const nlohmann::json::number_unsigned_t&>()));
  }
  return counts;
}

// The errors say only why the header does not describe the file.
absl::StatusOr<StoredTensors> TensorsIn(
    const nlohmann::json& header, const std::shared_ptr<const FileReader>& file,
    int64_t data_start) try {
  StoredTensors tensors;
  std::vector<std::vector<int64_t>> spans;
  for (const auto& [name, item] :
       header.get_ref<const nlohmann::json::object_t&>()) {
    if (name == "__metadata__") continue;
    const auto bad = [quoted = Quoted(name)](std::string_view why) {
      return absl::DataLossError(absl::StrCat(quoted, " ", why));
    };
    if (tensors.size() == kMaxTensors || name.size() > kMaxTensorNameBytes) {
      return bad(absl::StrCat("exceeds the limits of ", kMaxTensors,
                              " tensors and ", kMaxTensorNameBytes,
                              " bytes in a name"));
    }
    const auto type_name = item.at("dtype").get<std::string>();
    const auto* type = std::ranges::find(kTypes, type_name, &TypeName::name);
    if (type == kTypes.end())
      return bad("has the unknown type " + Quoted(type_name));
    const auto& span = spans.emplace_back(Counts(item.at("data_offsets")));
    if (span.size() != 2 || span[0] < 0 || span[1] < span[0] ||
        span[1] > file->size() - data_start) {
      return bad("lies outside the file");
    }
    const int64_t bytes = span[1] - span[0];
    auto tensor =
        StoredTensor::Create({type->type, Counts(item.at("shape"))},
                             StorageIn(file, data_start + span[0]), bytes);
    if (!tensor.ok()) return bad(tensor.status().message());
    if (std::cmp_not_equal(tensor->numel() * c10::elementSize(type->type),
                           bytes))
      return bad("has a shape that differs from its size");
    tensors.emplace(name, *std::move(tensor));
  }
  std::ranges::sort(spans);
  int64_t end = 0;
  for (const std::vector<int64_t>& span : spans) {
    if (span[0] != std::exchange(end, span[1]))
      return absl::DataLossError("its tensors overlap, or have gaps");
  }
  if (data_start + end == file->size()) return tensors;
  return absl::DataLossError("it goes on past its last tensor");
} catch (const nlohmann::json::exception& error) {
  return absl::DataLossError(error.what());
}

}  // namespace

absl::Status WriteSafetensors(const TensorMap& outline,
                              const TensorSource& source, FileWriter& file) {
  // Wider types first, so that every tensor is aligned.
  std::vector<std::pair<std::string, at::Tensor>> ordered(outline.begin(),
                                                          outline.end());
  std::ranges::stable_sort(ordered, std::greater(), [](const auto& entry) {
    return entry.second.itemsize();
  });
  nlohmann::json header = {{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    const auto* type =
        std::ranges::find(kTypes, tensor.scalar_type(), &TypeName::type);
    TORCH_CHECK(type != kTypes.end(), "cannot store the type of ", name);
    header[name] = {{"dtype", type->name},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{text.size()});
  VLA_RETURN_IF_ERROR(file.Append({length.data(), length.size()}));
  VLA_RETURN_IF_ERROR(file.Append(text));
  for (const auto& [name, tensor] : ordered) {
    VLA_ASSIGN_OR_RETURN(const at::Tensor values, source(name));
    const at::Tensor plain = values.detach().cpu().contiguous();
    const std::span<char> bytes = BytesOf(plain);
    VLA_RETURN_IF_ERROR(file.Append({bytes.data(), bytes.size()}));
  }
  return absl::OkStatus();
}

absl::Status WriteSafetensors(const TensorMap& tensors, FileWriter& file) {
  return WriteSafetensors(
      tensors, [&](const std::string& name) { return tensors.at(name); }, file);
}

absl::Status WriteSafetensors(const TensorMap& tensors, const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(FileWriter file, FileWriter::Create(path));
  VLA_RETURN_IF_ERROR(WriteSafetensors(tensors, file));
  return file.Sync();
}

absl::StatusOr<SafetensorsReader> SafetensorsReader::Open(
    const fs::path& path) {
  const auto damaged = [&](std::string_view why) {
    return absl::DataLossError(absl::StrCat(
        path.string(), " is not a whole safetensors file: ", Printable(why)));
  };
  VLA_ASSIGN_OR_RETURN(FileReader opened, FileReader::Open(path));
  const auto file = std::make_shared<const FileReader>(std::move(opened));
  std::array<char, 8> prefix = {};
  VLA_RETURN_IF_ERROR(file->Read(0, prefix));
  const auto length = std::bit_cast<uint64_t>(prefix);
  if (length > std::min<uint64_t>(kMaxHeaderBytes, file->size() - 8)) {
    return damaged("its header is longer than the file, or than 100 MB");
  }
  std::string text(length, '\0');
  VLA_RETURN_IF_ERROR(file->Read(8, text));
  const absl::StatusOr<nlohmann::json> header = ParseLargeJson(text);
  if (!header.ok()) return damaged(header.status().message());
  auto tensors = TensorsIn(*header, file, 8 + std::ssize(text));
  if (!tensors.ok()) return damaged(tensors.status().message());
  return SafetensorsReader(path, *std::move(tensors));
}

std::vector<std::string> SafetensorsReader::Names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_) names.push_back(name);
  return names;
}

absl::StatusOr<const StoredTensor*> SafetensorsReader::Find(
    const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return &found->second;
  return absl::NotFoundError(
      absl::StrCat(path_.string(), " has no tensor ", name));
}

absl::StatusOr<at::Tensor> SafetensorsReader::Read(
    const std::string& name) const {
  VLA_ASSIGN_OR_RETURN(const StoredTensor* stored, Find(name));
  return stored->Read();
}

absl::Status SafetensorsReader::ReadInto(const std::string& name,
                                         const at::Tensor& target) const {
  VLA_ASSIGN_OR_RETURN(const StoredTensor* stored, Find(name));
  if (target.scalar_type() != stored->type() ||
      target.sizes() != stored->shape()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path_.string(), ": ", name, " is ",
        Describe(stored->type(), stored->shape()), ", but the model needs ",
        Describe(target.scalar_type(), target.sizes())));
  }
  return stored->ReadInto(target);
}

absl::StatusOr<TensorMap> ReadSafetensors(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const auto reader, SafetensorsReader::Open(path));
  TensorMap tensors;
  for (const std::string& name : reader.Names()) {
    VLA_ASSIGN_OR_RETURN(tensors[name], reader.Read(name));
  }
  return tensors;
}

}  // namespace vla
