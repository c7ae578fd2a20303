#include "worker/data/python_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/data/image.h"
#include "worker/text/unicode.h"

namespace vla {
namespace {

using ValueKind = PickleValue::Kind;
using Sizes = std::vector<int64_t>;

constexpr std::string_view kMakeTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kMakeStorage = "torch.storage._load_from_bytes";
constexpr std::string_view kMakeArray = "numpy.core.multiarray._reconstruct";
constexpr std::string_view kMakeScalar = "numpy.core.multiarray.scalar";
constexpr std::string_view kWrapBuffer = "numpy.core.numeric._frombuffer";
constexpr std::string_view kEncodeText = "_codecs.encode";
constexpr auto kValueMakers = std::to_array<std::string_view>(
    {kMakeTensor, kMakeStorage, kMakeArray, kMakeScalar, kWrapBuffer,
     kEncodeText, "numpy.ndarray", "numpy.dtype", "__builtin__.bytes"});

// With NumPy's code for its type.
constexpr auto kStorageClasses =
    std::to_array<std::pair<std::string_view, std::string_view>>(
        {{"torch.DoubleStorage", "f8"},
         {"torch.FloatStorage", "f4"},
         {"torch.HalfStorage", "f2"},
         {"torch.LongStorage", "i8"},
         {"torch.IntStorage", "i4"},
         {"torch.ShortStorage", "i2"},
         {"torch.CharStorage", "i1"},
         {"torch.ByteStorage", "u1"},
         {"torch.BoolStorage", "b1"}});

// NumPy 2 has renamed its core.
std::string UsualName(std::string_view global) {
  return absl::StrReplaceAll(global, {{"numpy._core.", "numpy.core."}});
}

std::string_view StorageType(std::string_view global) {
  for (const auto& [name, type] : kStorageClasses) {
    if (name == global) return type;
  }
  return "";
}

bool IsCallOf(const PickleValue& value, std::string_view global,
              size_t arguments) {
  return value.kind == ValueKind::kCall && UsualName(value.text) == global &&
         value.items.size() >= arguments;
}

absl::Status IsNot(std::string_view what) {
  return absl::DataLossError(absl::StrCat("it is not ", what));
}

absl::StatusOr<std::string> AsBytes(const PickleValue& value) {
  if (value.kind == ValueKind::kBytes || value.kind == ValueKind::kText)
    return value.text;
  if (IsCallOf(value, "__builtin__.bytes", 0)) return "";
  // Protocol 2 has no bytes, and spells them as characters.
  if (!IsCallOf(value, kEncodeText, 1)) return IsNot("made of bytes");
  const std::u32string characters =
      text::FromUtf8(text::RepairUtf8(value.items[0]->text));
  return std::string(characters.begin(), characters.end());
}

absl::StatusOr<Sizes> AsSizes(const PickleValue& list) {
  if (list.kind != ValueKind::kList) return IsNot("of a proper shape");
  Sizes sizes;
  for (const PickleValue* item : list.items) {
    if (item->kind != ValueKind::kInteger) return IsNot("of a proper shape");
    sizes.push_back(item->integer);
  }
  return sizes;
}

// Such as "<f4".
std::string TypeCode(const PickleValue& dtype) {
  if (!IsCallOf(dtype, "numpy.dtype", 1) || dtype.state == nullptr ||
      dtype.state->items.size() < 2)
    return "";
  return dtype.state->items[1]->text + dtype.items[0]->text;
}

// Where an array's elements are among some bytes.
struct ArrayPlace {
  // Without `strides`, they lie in a row.
  void Pack(bool first_index_fastest) {
    strides.resize(shape.size());
    uint64_t stride = 1;
    for (size_t i = 0; i < shape.size(); ++i) {
      const size_t dim = first_index_fastest ? i : shape.size() - 1 - i;
      strides[dim] = static_cast<int64_t>(stride);
      stride *= shape[dim];
    }
  }

  std::string type;
  Sizes shape;
  Sizes strides = {};
  int64_t offset = 0;
};

// The number of its elements, if they all lie among the first `room`.
std::optional<int64_t> CountWithin(const ArrayPlace& place, int64_t room) {
  if (place.shape.size() != place.strides.size()) return std::nullopt;
  if (std::ranges::count(place.shape, 0) > 0) return 0;
  int64_t count = 1;
  int64_t last = place.offset;
  for (size_t dim = 0; dim < place.shape.size(); ++dim) {
    const int64_t size = place.shape[dim];
    if (size < 0 || size > room / count || last < 0 || last >= room)
      return std::nullopt;
    if (size == 1) continue;
    if (place.strides[dim] < 0 || place.strides[dim] > room)
      return std::nullopt;
    count *= size;
    last += (size - 1) * place.strides[dim];
  }
  return last >= 0 && last < room ? std::optional(count) : std::nullopt;
}

absl::StatusOr<NumberArray> Gather(const ArrayPlace& place,
                                   std::string_view bytes) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1"});
  std::string_view type = place.type;
  if (type.starts_with('<') || type.starts_with('|')) type.remove_prefix(1);
  if (std::ranges::count(kTypes, type) == 0)
    return IsNot("of little-endian numbers, but of " + Quoted(place.type));
  const int64_t item = type[1] - '0';
  const auto count =
      CountWithin(place, std::min(std::ssize(bytes), kMaxPictureBytes) / item);
  if (!count) return IsNot("whole: its bytes do not hold its shape");

  NumberArray array = {type[0], item, place.shape};
  ArrayPlace packed = place;
  packed.Pack(/*first_index_fastest=*/false);
  if (*count > 0 && packed.strides == place.strides) {
    array.bytes = bytes.substr(place.offset * item, *count * item);
    return array;
  }
  for (int64_t i = 0; i < *count; ++i) {
    int64_t element = place.offset;
    for (size_t dim = 0; dim < place.shape.size(); ++dim) {
      element +=
          i / packed.strides[dim] % place.shape[dim] * place.strides[dim];
    }
    array.bytes += bytes.substr(element * item, item);
  }
  return array;
}

absl::StatusOr<NumberArray> FromNumpy(const PickleValue& dtype, Sizes shape,
                                      bool fortran_order,
                                      const PickleValue& data) {
  ArrayPlace place = {TypeCode(dtype), std::move(shape)};
  place.Pack(fortran_order);
  VLA_ASSIGN_OR_RETURN(const std::string bytes, AsBytes(data));
  return Gather(place, bytes);
}

// The arguments are (storage, offset, shape, strides). The storage is a whole
// file in torch.save()'s old format: five pickles, a count, and the elements.
absl::StatusOr<NumberArray> FromTensor(const PickleValue& call) {
  if (!IsCallOf(*call.items[0], kMakeStorage, 1)) return IsNot("a tensor");
  VLA_ASSIGN_OR_RETURN(const std::string file,
                       AsBytes(*call.items[0]->items[0]));
  ArrayPlace place = {"", {}, {}, call.items[1]->integer};
  VLA_ASSIGN_OR_RETURN(place.shape, AsSizes(*call.items[2]));
  VLA_ASSIGN_OR_RETURN(place.strides, AsSizes(*call.items[3]));
  std::string_view rest = file;
  for (int i = 0; i < 5; ++i) {
    VLA_ASSIGN_OR_RETURN(const Pickle pickle, ParsePlainData(rest));
    rest.remove_prefix(pickle.size());
    const PickleValue& root = pickle.root();
    if (root.kind == ValueKind::kPersistent && root.items[0]->items.size() > 1)
      place.type = StorageType(root.items[0]->items[1]->text);
    if (const PickleValue* little = root.Find("little_endian");
        little && little->integer == 0)
      return IsNot("of little-endian numbers");
  }
  return Gather(place, rest.substr(std::min(rest.size(), sizeof(int64_t))));
}

absl::StatusOr<double> AsOneNumber(const PickleValue& value) {
  if (value.kind == ValueKind::kFloat) return value.number;
  if (value.kind == ValueKind::kInteger || value.kind == ValueKind::kBool)
    return static_cast<double>(value.integer);
  if (value.kind != ValueKind::kCall) return IsNot("a number");
  VLA_ASSIGN_OR_RETURN(const NumberArray array, AsNumbers(value));
  if (array.size() != 1) return IsNot("one number");
  return array[0];
}

template <typename Number>
double NumberIn(const char* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof(number));
  return static_cast<double>(number);
}

// The header is a Python literal: {'descr': '<f8', 'fortran_order': False,
// 'shape': (7,), }. Leaves in `file` what follows.
absl::StatusOr<ArrayPlace> TakeNpyHeader(std::string_view& file) {
  if (!absl::ConsumePrefix(&file, "\x93NUMPY") || file.size() < 6)
    return IsNot("a NumPy file");
  const bool old = file[0] == 1;
  const auto size = static_cast<size_t>(old ? NumberIn<uint16_t>(&file[2])
                                            : NumberIn<uint32_t>(&file[2]));
  file.remove_prefix(old ? 4 : 6);
  if (size > file.size()) return IsNot("a whole NumPy file");
  const std::string_view header = file.substr(0, size);
  file.remove_prefix(size);
  const auto after = [&](std::string_view start, char end) {
    const size_t found = header.find(start);
    const std::string_view rest = found == std::string_view::npos
                                      ? "?"
                                      : header.substr(found + start.size());
    return rest.substr(0, rest.find(end));
  };
  ArrayPlace place = {std::string(after("'descr': '", '\'')), {}};
  for (const std::string_view text :
       absl::StrSplit(after("'shape': (", ')'), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(text, &place.shape.emplace_back()))
      return IsNot("a NumPy file");
  }
  place.Pack(absl::StrContains(header, "'fortran_order': True"));
  return place;
}

}  // namespace

double NumberArray::operator[](int64_t i) const {
  const char* item = &bytes[i * item_bytes];
  const auto as = [&]<typename Real, typename Signed>(Real, Signed) {
    if (kind == 'f') return NumberIn<Real>(item);
    return kind == 'i' ? NumberIn<Signed>(item)
                       : NumberIn<std::make_unsigned_t<Signed>>(item);
  };
  if (item_bytes == 8) return as(double{}, int64_t{});
  if (item_bytes == 4) return as(float{}, int32_t{});
  return item_bytes == 2 ? as(_Float16{}, int16_t{}) : as(int8_t{}, int8_t{});
}

absl::StatusOr<Pickle> ParsePlainData(std::string_view bytes) {
  return Pickle::Parse(bytes, [](std::string_view global) {
    return std::ranges::count(kValueMakers, UsualName(global)) > 0 ||
           !StorageType(global).empty();
  });
}

absl::StatusOr<NumberArray> AsNumbers(const PickleValue& value) {
  const auto& items = value.items;
  if (IsCallOf(value, kMakeTensor, 4)) return FromTensor(value);
  if (IsCallOf(value, kMakeScalar, 2))
    return FromNumpy(*items[0], {}, /*fortran_order=*/false, *items[1]);
  if (IsCallOf(value, kWrapBuffer, 4)) {
    if (items[3]->text != "C" && items[3]->text != "F")
      return IsNot("in C's or Fortran's order");
    VLA_ASSIGN_OR_RETURN(Sizes shape, AsSizes(*items[2]));
    return FromNumpy(*items[1], std::move(shape), items[3]->text == "F",
                     *items[0]);
  }
  if (IsCallOf(value, kMakeArray, 0) && value.state &&
      value.state->items.size() == 5) {
    // (version, shape, dtype, Fortran's order, data).
    const auto& state = value.state->items;
    VLA_ASSIGN_OR_RETURN(Sizes shape, AsSizes(*state[1]));
    return FromNumpy(*state[2], std::move(shape), state[3]->integer != 0,
                     *state[4]);
  }
  if (value.kind == ValueKind::kCall) return IsNot("made of numbers");
  const bool listed = value.kind == ValueKind::kList;
  NumberArray array;
  if (listed) array.shape = {std::ssize(items)};
  for (const PickleValue* item : listed ? items : std::vector{&value}) {
    VLA_ASSIGN_OR_RETURN(const double number, AsOneNumber(*item));
    array.bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  return array;
}

absl::StatusOr<int64_t> AsInteger(const PickleValue& value) {
  VLA_ASSIGN_OR_RETURN(const double number, AsOneNumber(value));
  if (number != std::floor(number) || std::abs(number) > 1e15)
    return IsNot("a whole number");
  return static_cast<int64_t>(number);
}

absl::StatusOr<std::string> AsText(const PickleValue& value) {
  if (value.kind == ValueKind::kText) return text::RepairUtf8(value.text);
  if (!IsCallOf(value, kMakeScalar, 2) ||
      !TypeCode(*value.items[0]).starts_with("<U"))
    return IsNot("a text");
  VLA_ASSIGN_OR_RETURN(const std::string bytes, AsBytes(*value.items[1]));
  std::u32string characters(bytes.size() / sizeof(char32_t), U'\0');
  std::memcpy(characters.data(), bytes.data(),
              characters.size() * sizeof(char32_t));
  if (std::ranges::any_of(characters, [](char32_t character) {
        return character > 0x10FFFF || (character >> 11) == 0x1B;
      }))
    return IsNot("a text");
  return text::ToUtf8(characters);
}

absl::StatusOr<std::vector<const PickleValue*>> AsItems(
    const PickleValue& value) {
  const bool array = IsCallOf(value, kMakeArray, 0) && value.state &&
                     !value.state->items.empty();
  const PickleValue& list = array ? *value.state->items.back() : value;
  if (list.kind != ValueKind::kList) return IsNot("a list; store it as one");
  return list.items;
}

absl::StatusOr<NumberArray> ParseNpy(std::string_view file) {
  VLA_ASSIGN_OR_RETURN(const ArrayPlace place, TakeNpyHeader(file));
  return Gather(place, file);
}

absl::StatusOr<Pickle> ParseNpyOfObjects(std::string_view file) {
  VLA_ASSIGN_OR_RETURN(const ArrayPlace place, TakeNpyHeader(file));
  if (place.type != "|O") return IsNot("a NumPy file of objects");
  return ParsePlainData(file);
}

}  // namespace vla
