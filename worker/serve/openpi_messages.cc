#include "worker/serve/openpi_messages.h"

#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "msgpack.hpp"

namespace vla {
namespace {

using Object = msgpack::object;

constexpr size_t kMaxDepth = 16;
// A value that takes one byte to send takes 24 to hold.
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxKeyBytes = 256;

// Refuses a message with too many values before any memory is spent on them.
struct ValueCounter : msgpack::null_visitor {
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): msgpack's way.
  bool start_array(uint32_t size) { return (values += size) <= kMaxValues; }
  bool start_map(uint32_t size) { return (values += size) <= kMaxValues; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  size_t values = 0;
};

// Empty for anything but a string or bytes.
std::string_view Bytes(const Object& object) {
  if (object.type == msgpack::type::STR)
    return {object.via.str.ptr, object.via.str.size};
  if (object.type == msgpack::type::BIN)
    return {object.via.bin.ptr, object.via.bin.size};
  return {};
}

// Nil if there is none.
Object Member(const Object& map, std::string_view key) {
  if (map.type != msgpack::type::MAP) return {};
  for (const msgpack::object_kv& entry : map.via.map) {
    if (Bytes(entry.key) == key) return entry.val;
  }
  return {};
}

absl::StatusOr<at::ScalarType> ElementType(std::string_view dtype) {
  static const auto* const types =
      new std::map<std::string_view, at::ScalarType>{
          {"|b1", at::kByte},   {"|u1", at::kByte},   {"|i1", at::kChar},
          {"<u2", at::kUInt16}, {"<i2", at::kShort},  {"<u4", at::kUInt32},
          {"<i4", at::kInt},    {"<u8", at::kUInt64}, {"<i8", at::kLong},
          {"<f2", at::kHalf},   {"<f4", at::kFloat},  {"<f8", at::kDouble}};
  if (const auto found = types->find(dtype); found != types->end())
    return found->second;
  return absl::InvalidArgumentError("has the dtype " + Quoted(dtype) +
                                    "; send little-endian numbers");
}

absl::StatusOr<at::Tensor> ReadArray(const Object& array) {
  VLA_ASSIGN_OR_RETURN(const at::ScalarType type,
                       ElementType(Bytes(Member(array, "dtype"))));
  const std::string_view data = Bytes(Member(array, "data"));
  const auto shape = Member(array, "shape").as<std::vector<uint32_t>>();
  auto bytes = static_cast<double>(at::elementSize(type));
  for (const uint32_t size : shape) bytes *= size;
  if (data.empty() || shape.size() > kMaxDepth ||
      bytes != static_cast<double>(data.size())) {
    return absl::InvalidArgumentError(
        absl::StrCat("has ", data.size(),
                     " bytes of data, where its shape and dtype need ", bytes));
  }
  at::Tensor tensor =
      at::empty(std::vector<int64_t>(shape.begin(), shape.end()), type);
  std::memcpy(tensor.mutable_data_ptr(), data.data(), data.size());
  return tensor;
}

double ReadNumber(const Object& value) {
  const Object plain =
      Member(value, "__npgeneric__").is_nil() ? value : Member(value, "data");
  if (plain.type == msgpack::type::BOOLEAN) return plain.via.boolean ? 1 : 0;
  return plain.as<double>();
}

absl::StatusOr<at::Tensor> ReadNumbers(const Object& value) {
  try {
    if (!Member(value, "__ndarray__").is_nil()) return ReadArray(value);
    if (value.type != msgpack::type::ARRAY)
      return at::scalar_tensor(ReadNumber(value), at::kDouble);
    std::vector<double> numbers;
    for (const Object& element : value.via.array)
      numbers.push_back(ReadNumber(element));
    return at::tensor(numbers);
  } catch (const msgpack::type_error&) {
    return absl::InvalidArgumentError(
        "is not a number, a flat list of numbers, or an array as openpi_client "
        "packs it");
  }
}

Entry ReadEntry(const Object& value) {
  // NumPy's strings come wrapped, as its numbers do.
  const Object plain =
      Member(value, "__npgeneric__").is_nil() ? value : Member(value, "data");
  Entry entry = {ReadNumbers(value)};
  if (plain.type == msgpack::type::STR || plain.type == msgpack::type::BIN)
    entry.text = Bytes(plain);
  return entry;
}

bool IsSection(const Object& value) {
  return value.type == msgpack::type::MAP &&
         Member(value, "__ndarray__").is_nil() &&
         Member(value, "__npgeneric__").is_nil();
}

absl::Status Flatten(const Object& section, const std::string& prefix,
                     Request& request) {
  for (const msgpack::object_kv& entry : section.via.map) {
    const std::string key = absl::StrCat(prefix, Bytes(entry.key));
    if (key.size() > kMaxKeyBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the key ", Quoted(key), " has over ", kMaxKeyBytes, " bytes"));
    }
    if (IsSection(entry.val)) {
      VLA_RETURN_IF_ERROR(Flatten(entry.val, key + "/", request));
    } else if (!request.emplace(key, ReadEntry(entry.val)).second) {
      request.at(key) = {absl::InvalidArgumentError("is given twice")};
    }
  }
  return absl::OkStatus();
}

void PackBytes(std::string_view bytes,
               msgpack::packer<msgpack::sbuffer>& packer) {
  packer.pack_bin(bytes.size()).pack_bin_body(bytes.data(), bytes.size());
}

// Of floats or bytes. The client knows an array by keys that are bytes, not
// strings.
void PackArray(const at::Tensor& tensor,
               msgpack::packer<msgpack::sbuffer>& packer) {
  const at::Tensor dense = tensor.contiguous();
  packer.pack_map(4);
  PackBytes("__ndarray__", packer);
  packer.pack_true();
  PackBytes("data", packer);
  PackBytes({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()},
            packer);
  PackBytes("dtype", packer);
  packer.pack(dense.is_floating_point() ? "<f4" : "|u1");
  PackBytes("shape", packer);
  packer.pack(dense.sizes().vec());
}

}  // namespace

absl::StatusOr<Request> DecodeRequest(std::string_view message) {
  const auto malformed = [] {
    return absl::InvalidArgumentError(
        absl::StrCat("the message is not one MessagePack map of at most ",
                     kMaxValues, " values and ", kMaxDepth, " levels"));
  };
  ValueCounter counter;
  size_t end = 0;
  if (!msgpack::parse(message.data(), message.size(), end, counter) ||
      end != message.size())
    return malformed();
  msgpack::object_handle root;
  try {
    const size_t any = message.size();
    root = msgpack::unpack(
        message.data(), message.size(),
        [](msgpack::type::object_type, size_t, void*) { return true; }, nullptr,
        msgpack::unpack_limit(any, any, any, any, any, kMaxDepth));
  } catch (const msgpack::unpack_error&) {
    return malformed();
  }
  if (!IsSection(*root)) return malformed();
  Request request;
  VLA_RETURN_IF_ERROR(Flatten(*root, "", request));
  return request;
}

std::string EncodeReply(const Reply& reply) {
  using Timing = std::map<std::string, double>;
  msgpack::sbuffer buffer;
  msgpack::packer packer(buffer);
  packer.pack_map(3);
  if (reply.actions.defined()) {
    PackArray(reply.actions, packer.pack("actions"));
  } else {
    packer.pack("images").pack_map(reply.images.size());
    for (const auto& [view, picture] : reply.images)
      PackArray(picture, packer.pack(view));
  }
  packer.pack("policy_timing").pack(Timing{{"infer_ms", reply.policy_ms}});
  Timing server = {{"infer_ms", reply.server_ms}};
  if (reply.previous_ms) server["prev_total_ms"] = *reply.previous_ms;
  packer.pack("server_timing").pack(server);
  return {buffer.data(), buffer.size()};
}

}  // namespace vla
