#ifndef VLA_WORKER_ROOMS_CHECKSUM_H_
#define VLA_WORKER_ROOMS_CHECKSUM_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/crc/crc32c.h"

namespace vla::rooms {

// The CRC32C of a series of values, in which their boundaries count.
class Checksum {
 public:
  void AddCount(uint64_t count) { AddBytes(&count, sizeof(count)); }
  void AddText(std::string_view text) {
    AddCount(text.size());
    crc_ = absl::ExtendCrc32c(crc_, text);
  }
  void AddNumbers(std::span<const double> numbers) {
    AddCount(numbers.size());
    AddBytes(numbers.data(), numbers.size_bytes());
  }

  uint32_t value() const { return static_cast<uint32_t>(crc_); }

 private:
  void AddBytes(const void* bytes, size_t size) {
    crc_ = absl::ExtendCrc32c(crc_, {static_cast<const char*>(bytes), size});
  }

  absl::crc32c_t crc_{0};
};

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_CHECKSUM_H_
