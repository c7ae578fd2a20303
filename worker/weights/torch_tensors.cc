#include "worker/weights/torch_tensors.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

using Kind = PickleValue::Kind;

constexpr int kMaxDepth = 32;
constexpr size_t kMaxListed = 64;

struct TorchType {
  std::string_view storage;
  std::string_view dtype;
  at::ScalarType type;
};
constexpr auto kTorchTypes = std::to_array<TorchType>(
    {{"DoubleStorage", "float64", at::kDouble},
     {"FloatStorage", "float32", at::kFloat},
     {"HalfStorage", "float16", at::kHalf},
     {"BFloat16Storage", "bfloat16", at::kBFloat16},
     {"LongStorage", "int64", at::kLong},
     {"IntStorage", "int32", at::kInt},
     {"ShortStorage", "int16", at::kShort},
     {"CharStorage", "int8", at::kChar},
     {"ByteStorage", "uint8", at::kByte},
     {"storage.UntypedStorage", "uint8", at::kByte},
     {"BoolStorage", "bool", at::kBool},
     {"ComplexFloatStorage", "complex64", at::kComplexFloat},
     {"ComplexDoubleStorage", "complex128", at::kComplexDouble},
     {"", "float8_e4m3fn", at::kFloat8_e4m3fn},
     {"", "float8_e5m2", at::kFloat8_e5m2},
     {"", "uint16", at::kUInt16},
     {"", "uint32", at::kUInt32},
     {"", "uint64", at::kUInt64}});

constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor";
constexpr std::string_view kRebuildWithType = "torch._utils._rebuild_tensor_v3";
constexpr auto kTensorMakers = std::to_array<std::string_view>(
    {kRebuildTensor, "torch._utils._rebuild_tensor_v2", kRebuildWithType});
// Their first argument is the tensor.
constexpr auto kParameterMakers = std::to_array<std::string_view>(
    {"torch._utils._rebuild_parameter",
     "torch._utils._rebuild_parameter_with_state",
     "torch.nn.parameter.Parameter"});
// What training scripts save beside their weights.
constexpr auto kBystanders = std::to_array<std::string_view>(
    {"torch.Size", "torch.device", "argparse.Namespace", "_codecs.encode",
     "builtins.set", "__builtin__.set", "builtins.bytes", "__builtin__.bytes",
     "numpy.dtype", "numpy.ndarray", "numpy.core.multiarray.scalar",
     "numpy._core.multiarray.scalar", "numpy.core.multiarray._reconstruct",
     "numpy._core.multiarray._reconstruct", "collections.Counter",
     "torch.jit._pickle.build_intlist", "torch.jit._pickle.build_doublelist",
     "torch.jit._pickle.build_boollist", "torch.jit._pickle.restore_type_tag"});
constexpr auto kWrapperKeys = std::to_array<std::string_view>(
    {"state_dict", "model_state_dict", "model", "module"});

// A TorchScript archive has its modules' attributes apart from their code.
bool IsScriptModule(std::string_view global) {
  return global.starts_with("__torch__.");
}

bool Has(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Of a storage's class, or a dtype.
std::optional<at::ScalarType> TypeNamed(std::string_view global) {
  if (!absl::ConsumePrefix(&global, "torch.") || global.empty())
    return std::nullopt;
  absl::ConsumePrefix(&global, "cuda.");
  for (const TorchType& entry : kTorchTypes) {
    if (global == entry.storage || global == entry.dtype) return entry.type;
  }
  return std::nullopt;
}

bool ReadIntegers(const PickleValue& list, std::vector<int64_t>& integers) {
  if (list.kind != Kind::kList || list.items.size() > kMaxListed) return false;
  for (const PickleValue* item : list.items) {
    if (item->kind != Kind::kInteger) return false;
    integers.push_back(item->integer);
  }
  return true;
}

// The arguments are (storage, offset, shape, strides), and from the second
// version on (requires_grad, hooks, [dtype in the third], [flags]).
absl::StatusOr<StoredTensor> Rebuild(const PickleValue& call,
                                     const TorchStorages& storages) {
  const auto& arguments = call.items;
  const bool typed = call.text == kRebuildWithType;
  const size_t flags = typed ? 7 : 6;
  StoredTensor::Layout layout;
  if (arguments.size() < (typed ? 7 : 4) ||
      arguments[1]->kind != Kind::kInteger ||
      !ReadIntegers(*arguments[2], layout.shape) ||
      !ReadIntegers(*arguments[3], layout.strides) ||
      layout.shape.size() != layout.strides.size() ||
      (typed && !TypeNamed(arguments[6]->text))) {
    return absl::DataLossError("is not described as PyTorch describes tensors");
  }
  if (arguments.size() > flags && !arguments[flags]->items.empty()) {
    return absl::InvalidArgumentError(
        "is a negated or conjugated view; save a clone of it");
  }
  VLA_ASSIGN_OR_RETURN(const StorageId id, StorageId::From(*arguments[0]));
  const auto storage = storages.find(id.key);
  if (storage == storages.end())
    return absl::DataLossError("has no bytes in the file");
  layout.type = typed ? *TypeNamed(arguments[6]->text) : id.type;
  if (__builtin_add_overflow(arguments[1]->integer, id.view_offset,
                             &layout.offset)) {
    return absl::DataLossError("lies outside its storage");
  }
  return StoredTensor::Create(std::move(layout), storage->second.read,
                              storage->second.bytes);
}

class Collector {
 public:
  explicit Collector(const TorchStorages& storages) : storages_(storages) {}

  absl::Status Add(const PickleValue& value, const std::string& name,
                   int depth) {
    if (depth > kMaxDepth || name.size() > kMaxTensorNameBytes ||
        tensors_.size() > kMaxTensors || ++visits_ > Pickle::kMaxValues) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it exceeds the limits of ", kMaxDepth, " levels, ", kMaxTensors,
          " tensors, ", Pickle::kMaxValues, " values, and ",
          kMaxTensorNameBytes, " bytes in a name"));
    }
    if (value.kind == Kind::kCall) return AddCall(value, name, depth);
    const bool keyed = value.kind == Kind::kDict;
    if (!keyed && value.kind != Kind::kList) return absl::OkStatus();
    for (size_t i = keyed ? 1 : 0; i < value.items.size(); i += keyed ? 2 : 1) {
      const PickleValue& item = *value.items[i];
      const std::string key =
          item.items.empty() && !item.state
              ? ""
              : absl::StrCat(
                    name, name.empty() ? "" : ".",
                    keyed ? KeyText(*value.items[i - 1]) : absl::StrCat(i));
      VLA_RETURN_IF_ERROR(Add(item, key, depth + 1));
    }
    return absl::OkStatus();
  }

  StoredTensors Take() { return std::move(tensors_); }

 private:
  static std::string KeyText(const PickleValue& key) {
    return key.kind == Kind::kInteger ? absl::StrCat(key.integer) : key.text;
  }

  absl::Status AddCall(const PickleValue& call, const std::string& name,
                       int depth) {
    if (IsScriptModule(call.text) && call.state)
      return Add(*call.state, name, depth + 1);
    if (Has(kParameterMakers, call.text) && !call.items.empty())
      return Add(*call.items[0], name, depth + 1);
    if (!Has(kTensorMakers, call.text)) return absl::OkStatus();
    absl::StatusOr<StoredTensor> tensor = Rebuild(call, storages_);
    if (!tensor.ok()) {
      return {tensor.status().code(),
              absl::StrCat(Quoted(name), " ", tensor.status().message())};
    }
    if (tensors_.emplace(name, *std::move(tensor)).second)
      return absl::OkStatus();
    return absl::InvalidArgumentError("it has two tensors named " +
                                      Quoted(name));
  }

  const TorchStorages& storages_;
  StoredTensors tensors_;
  int64_t visits_ = 0;
};

const PickleValue* WeightsWithin(const PickleValue* value, int depth) {
  for (const std::string_view key : kWrapperKeys) {
    const PickleValue* inner = value->Find(key);
    if (inner && inner->kind == Kind::kDict && depth < kMaxDepth)
      return WeightsWithin(inner, depth + 1);
  }
  return value;
}

absl::StatusOr<const PickleValue*> Descend(const PickleValue& root,
                                           const std::string& within) {
  const PickleValue* value = &root;
  for (const std::string_view key : absl::StrSplit(within, '.')) {
    const PickleValue* inner = value->Find(key);
    if (inner == nullptr) {
      std::vector<std::string> keys;
      for (size_t i = 0; value->kind == Kind::kDict &&
                         i < value->items.size() && keys.size() < 12;
           i += 2) {
        keys.push_back(Quoted(value->items[i]->text));
      }
      return absl::InvalidArgumentError(
          absl::StrCat("it has no key ", Quoted(key), " for `within`; it has ",
                       keys.empty() ? "none" : absl::StrJoin(keys, ", ")));
    }
    value = inner;
  }
  return value;
}

}  // namespace

bool IsPlainTorchGlobal(std::string_view global) {
  return TypeNamed(global) || Has(kTensorMakers, global) ||
         Has(kParameterMakers, global) || Has(kBystanders, global) ||
         IsScriptModule(global);
}

// The id is ("storage", class, key, device, elements), and in the old format
// then None or (key, offset, elements) of a view.
absl::StatusOr<StorageId> StorageId::From(const PickleValue& persistent) {
  absl::Status bad =
      absl::DataLossError("has a storage that is not one of PyTorch's");
  if (persistent.kind != Kind::kPersistent) return bad;
  const auto& parts = persistent.items[0]->items;
  if (parts.size() < 5 || parts[0]->text != "storage" ||
      !TypeNamed(parts[1]->text) || parts[2]->text.size() > kMaxTensorNameBytes)
    return bad;
  StorageId id = {parts[2]->text, *TypeNamed(parts[1]->text)};
  if (parts.size() > 5 && parts[5]->items.size() == 3)
    id.view_offset = parts[5]->items[1]->integer;
  return id;
}

absl::StatusOr<StoredTensors> FindTensors(const PickleValue& root,
                                          const std::string& within,
                                          const TorchStorages& storages) {
  const PickleValue* start = WeightsWithin(&root, 0);
  if (!within.empty()) {
    VLA_ASSIGN_OR_RETURN(start, Descend(root, within));
  }
  Collector collector(storages);
  VLA_RETURN_IF_ERROR(collector.Add(*start, "", 0));
  return collector.Take();
}

}  // namespace vla
