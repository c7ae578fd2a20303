#include "worker/weights/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "nlohmann/json.hpp"

namespace vla {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

struct TypeName {
  std::string_view name;
  at::ScalarType type;
};
constexpr std::array<TypeName, 10> kTypes = {{{"F64", at::kDouble},
                                              {"F32", at::kFloat},
                                              {"F16", at::kHalf},
                                              {"BF16", at::kBFloat16},
                                              {"I64", at::kLong},
                                              {"I32", at::kInt},
                                              {"I16", at::kShort},
                                              {"I8", at::kChar},
                                              {"U8", at::kByte},
                                              {"BOOL", at::kBool}}};

std::span<char> BytesOf(const at::Tensor& contiguous) {
  return {static_cast<char*>(contiguous.data_ptr()), contiguous.nbytes()};
}

std::string Describe(at::ScalarType type, at::IntArrayRef shape) {
  return absl::StrCat(c10::toString(type), "[", absl::StrJoin(shape, ", "),
                      "]");
}

// -1 if a size is negative or the product overflows.
int64_t ByteCount(at::ScalarType type, const std::vector<int64_t>& shape) {
  auto bytes = static_cast<int64_t>(c10::elementSize(type));
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return -1;
  }
  return bytes;
}

}  // namespace

absl::Status WriteSafetensors(const TensorMap& tensors, FileWriter& file) {
  // Wider types first, so that every tensor is aligned.
  std::vector<std::pair<std::string, at::Tensor>> ordered(tensors.begin(),
                                                          tensors.end());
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
    const at::Tensor plain = tensor.detach().cpu().contiguous();
    const std::span<char> bytes = BytesOf(plain);
    VLA_RETURN_IF_ERROR(file.Append({bytes.data(), bytes.size()}));
  }
  return absl::OkStatus();
}

absl::Status WriteSafetensors(const TensorMap& tensors, const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(FileWriter file, FileWriter::Create(path));
  VLA_RETURN_IF_ERROR(WriteSafetensors(tensors, file));
  return file.Sync();
}

absl::StatusOr<SafetensorsReader> SafetensorsReader::Open(
    const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(FileReader file, FileReader::Open(path));
  SafetensorsReader reader(std::move(file));
  VLA_RETURN_IF_ERROR(reader.ReadHeader());
  return reader;
}

absl::Status SafetensorsReader::ReadHeader() {
  const auto damaged = [&](std::string_view why) {
    return absl::DataLossError(absl::StrCat(
        file_.path().string(), " is not a whole safetensors file: ", why));
  };
  std::array<char, 8> prefix = {};
  VLA_RETURN_IF_ERROR(file_.Read(0, prefix));
  const auto length = std::bit_cast<uint64_t>(prefix);
  if (length > std::min<uint64_t>(kMaxHeaderBytes, file_.size() - 8)) {
    return damaged("its header is longer than the file, or than 100 MB");
  }
  std::string text(length, '\0');
  VLA_RETURN_IF_ERROR(file_.Read(8, text));
  const int64_t data_start = 8 + std::ssize(text);

  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, item] :
         header.get_ref<const nlohmann::json::object_t&>()) {
      if (name == "__metadata__") continue;
      const auto type_name = item.at("dtype").get<std::string>();
      const auto* type = std::ranges::find(kTypes, type_name, &TypeName::name);
      if (type == kTypes.end()) {
        return damaged(Quoted(name) + " has the unknown type " +
                       Quoted(type_name));
      }
      Entry& entry = entries_[name];
      entry.type = type->type;
      item.at("shape").get_to(entry.shape);
      const auto [begin, end] =
          item.at("data_offsets").get<std::array<int64_t, 2>>();
      if (begin < 0 || end < begin || end > file_.size() - data_start) {
        return damaged(Quoted(name) + " lies outside the file");
      }
      if (end - begin != ByteCount(entry.type, entry.shape)) {
        return damaged(Quoted(name) +
                       " has a shape that differs from its size");
      }
      entry.offset = data_start + begin;
    }
  } catch (const nlohmann::json::exception& error) {
    return damaged(Printable(error.what()));
  }
  return absl::OkStatus();
}

std::vector<std::string> SafetensorsReader::Names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

absl::StatusOr<const SafetensorsReader::Entry*> SafetensorsReader::Find(
    const std::string& name) const {
  const auto found = entries_.find(name);
  if (found != entries_.end()) return &found->second;
  return absl::NotFoundError(
      absl::StrCat(file_.path().string(), " has no tensor ", name));
}

absl::StatusOr<at::Tensor> SafetensorsReader::Read(
    const std::string& name) const {
  VLA_ASSIGN_OR_RETURN(const Entry* entry, Find(name));
  at::Tensor tensor = at::empty(entry->shape, entry->type);
  VLA_RETURN_IF_ERROR(file_.Read(entry->offset, BytesOf(tensor)));
  return tensor;
}

absl::Status SafetensorsReader::ReadInto(const std::string& name,
                                         const at::Tensor& target) const {
  VLA_ASSIGN_OR_RETURN(const Entry* entry, Find(name));
  if (target.scalar_type() != entry->type || target.sizes() != entry->shape) {
    return absl::FailedPreconditionError(absl::StrCat(
        file_.path().string(), ": ", name, " is ",
        Describe(entry->type, entry->shape), ", but the model needs ",
        Describe(target.scalar_type(), target.sizes())));
  }
  if (target.is_cpu() && target.is_contiguous()) {
    return file_.Read(entry->offset, BytesOf(target));
  }
  VLA_ASSIGN_OR_RETURN(const at::Tensor stored, Read(name));
  target.detach().copy_(stored);
  return absl::OkStatus();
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
