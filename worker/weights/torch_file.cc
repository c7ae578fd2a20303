#include "worker/weights/torch_file.h"

#include <caffe2/serialize/inline_container.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/weights/torch_tensors.h"

namespace vla {
namespace {

using File = std::shared_ptr<const FileReader>;
using Zip = caffe2::serialize::PyTorchStreamReader;

constexpr int64_t kMaxPickleBytes = 256 << 20;
constexpr std::string_view kOldMagic =
    "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

absl::Status BigEndian() {
  return absl::InvalidArgumentError(
      "a big-endian machine wrote it; load and save it with PyTorch on this "
      "one");
}

template <typename Number>
absl::StatusOr<Number> NumberAt(const FileReader& file, int64_t offset) {
  std::array<char, sizeof(Number)> bytes = {};
  if (offset < 0 || offset > file.size() - std::ssize(bytes))
    return absl::DataLossError("it is cut short");
  VLA_RETURN_IF_ERROR(file.Read(offset, bytes));
  return std::bit_cast<Number>(bytes);
}

bool HasAt(const FileReader& file, int64_t offset, std::string_view text) {
  std::string bytes(text.size(), '\0');
  return file.Read(offset, bytes).ok() && bytes == text;
}

absl::StatusOr<Pickle> ParsePlain(std::string_view bytes) {
  absl::StatusOr<Pickle> pickle = Pickle::Parse(bytes, IsPlainTorchGlobal);
  if (!absl::IsInvalidArgument(pickle.status())) return pickle;
  return absl::InvalidArgumentError(absl::StrCat(
      pickle.status().message(),
      ". Reading that would run code. If you trust the file, load it in Python "
      "and save only the model's state_dict()"));
}

class ZipInput final : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit ZipInput(File file) : file_(std::move(file)) {}

  size_t size() const override { return file_->size(); }
  size_t read(uint64_t position, void* buffer, size_t count,
              const char* /*what*/) const override {
    const std::span<char> out(static_cast<char*>(buffer), count);
    return file_->Read(static_cast<int64_t>(position), out).ok() ? count : 0;
  }

 private:
  File file_;
};

absl::StatusOr<std::string> ReadRecord(Zip& zip, const std::string& name) {
  const size_t size = zip.getRecordSize(name);
  if (size > kMaxPickleBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its ", name, " exceeds the limit of ", FormatBytes(kMaxPickleBytes)));
  }
  std::string bytes(size, '\0');
  zip.getRecord(name, bytes.data(), size);
  return bytes;
}

// The zip library finds the bytes, and we read the parts that we need.
absl::StatusOr<TorchStorage> Locate(Zip& zip, const File& file,
                                    const std::string& record) {
  constexpr int64_t kMethodOffset = 8;
  const auto header = static_cast<int64_t>(zip.getRecordHeaderOffset(record));
  VLA_ASSIGN_OR_RETURN(const auto signature, NumberAt<uint32_t>(*file, header));
  VLA_ASSIGN_OR_RETURN(const auto method,
                       NumberAt<uint16_t>(*file, header + kMethodOffset));
  const uint64_t start = zip.getRecordOffset(record);
  const uint64_t size = zip.getRecordSize(record);
  const auto end = static_cast<uint64_t>(file->size());
  if (signature == 0x04034b50 && method != 0) {
    return absl::InvalidArgumentError(
        "it was compressed after PyTorch wrote it; load and save it with "
        "PyTorch, or pack it with `zip -0`");
  }
  if (signature != 0x04034b50 || start > end || size > end - start)
    return absl::DataLossError("its " + Quoted(record) + " is not in place");
  return TorchStorage{StorageIn(file, static_cast<int64_t>(start)),
                      static_cast<int64_t>(size)};
}

absl::StatusOr<StoredTensors> OpenZip(const File& file,
                                      const std::string& within) try {
  Zip zip(std::make_shared<ZipInput>(file));
  if (zip.hasRecord("byteorder")) {
    VLA_ASSIGN_OR_RETURN(const std::string order, ReadRecord(zip, "byteorder"));
    if (order == "big") return BigEndian();
  }
  VLA_ASSIGN_OR_RETURN(const std::string bytes, ReadRecord(zip, "data.pkl"));
  VLA_ASSIGN_OR_RETURN(const Pickle pickle, ParsePlain(bytes));
  TorchStorages storages;
  for (const std::string& record : zip.getAllRecords()) {
    std::string_view key = record;
    if (!absl::ConsumePrefix(&key, "data/") || key.empty()) continue;
    VLA_ASSIGN_OR_RETURN(storages[std::string(key)], Locate(zip, file, record));
  }
  return FindTensors(pickle.root(), within, storages);
} catch (const c10::Error& error) {
  const std::string_view what = error.msg();
  return absl::DataLossError(Printable(what.substr(0, what.find(". "))));
}

// Moves `offset` past it. A pickle does not say how long it is.
absl::StatusOr<Pickle> NextPickle(const FileReader& file, int64_t& offset) {
  const int64_t most = std::min(file.size() - offset, kMaxPickleBytes);
  for (int64_t size = 1 << 16;; size *= 4) {
    std::string bytes(std::min(size, most), '\0');
    VLA_RETURN_IF_ERROR(file.Read(offset, bytes));
    absl::StatusOr<Pickle> pickle = ParsePlain(bytes);
    if (pickle.ok()) offset += pickle->size();
    if (!absl::IsOutOfRange(pickle.status()) || size >= most) return pickle;
  }
}

// Each storage is a count of elements, whose size only the pickle knows, and
// then those.
absl::StatusOr<TorchStorages> LocateOld(const File& file, int64_t offset,
                                        const Pickle& contents,
                                        const PickleValue& keys) {
  std::map<std::string, int64_t> element_sizes;
  for (const PickleValue& value : contents.values()) {
    if (const auto id = StorageId::From(value); id.ok()) {
      element_sizes.emplace(id->key, c10::elementSize(id->type));
    }
  }
  TorchStorages storages;
  for (const PickleValue* key : keys.items) {
    const auto element = element_sizes.extract(key->text);
    if (element.empty())
      return absl::DataLossError("it lists a storage that nothing uses");
    VLA_ASSIGN_OR_RETURN(const auto count, NumberAt<int64_t>(*file, offset));
    offset += sizeof(count);
    if (count < 0 || count > (file->size() - offset) / element.mapped())
      return absl::DataLossError("it is cut short");
    const int64_t bytes = count * element.mapped();
    storages[key->text] = {StorageIn(file, offset), bytes};
    offset += bytes;
  }
  return storages;
}

absl::StatusOr<StoredTensors> OpenOld(const File& file,
                                      const std::string& within) {
  int64_t offset = 0;
  const absl::StatusOr<Pickle> magic = NextPickle(*file, offset);
  if (!magic.ok() || magic->root().text != kOldMagic) {
    constexpr int64_t kTarMagicOffset = 257;
    if (HasAt(*file, kTarMagicOffset, "ustar")) {
      return absl::InvalidArgumentError(
          "it is a tar archive, as PyTorch 0.1 wrote them; load and save it "
          "with today's PyTorch");
    }
    return absl::InvalidArgumentError(
        "it is neither a safetensors file nor one of torch.save()");
  }
  VLA_RETURN_IF_ERROR(NextPickle(*file, offset).status());  // Its version.
  VLA_ASSIGN_OR_RETURN(const Pickle machine, NextPickle(*file, offset));
  if (const PickleValue* little = machine.root().Find("little_endian");
      little && little->integer == 0) {
    return BigEndian();
  }
  VLA_ASSIGN_OR_RETURN(const Pickle contents, NextPickle(*file, offset));
  VLA_ASSIGN_OR_RETURN(const Pickle keys, NextPickle(*file, offset));
  VLA_ASSIGN_OR_RETURN(const TorchStorages storages,
                       LocateOld(file, offset, contents, keys.root()));
  return FindTensors(contents.root(), within, storages);
}

}  // namespace

absl::StatusOr<StoredTensors> OpenTorchFile(FileReader file,
                                            const std::string& within) {
  const File shared = std::make_shared<FileReader>(std::move(file));
  absl::StatusOr<StoredTensors> tensors = HasAt(*shared, 0, "PK")
                                              ? OpenZip(shared, within)
                                              : OpenOld(shared, within);
  const absl::Status& status = tensors.status();
  if (absl::IsDataLoss(status) || absl::IsOutOfRange(status)) {
    return absl::DataLossError(
        absl::StrCat(shared->path().string(), " is not a whole PyTorch file: ",
                     status.message(), ". Copy or download it again."));
  }
  return WithContext(std::move(tensors), shared->path().string());
}

}  // namespace vla
