#include "worker/tensorboard/event_records.h"

#include <arpa/inet.h>

#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"

namespace vla::tensorboard {
namespace {

template <typename Number>
std::string LittleEndian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// Follows `bytes` with TFRecord's masked CRC32C of them.
std::string WithSum(std::string_view bytes) {
  const auto sum = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return absl::StrCat(bytes, LittleEndian(std::rotr(sum, 15) + 0xa282ead8U));
}

std::string Record(Event event, absl::Time time) {
  event.set_wall_time(absl::ToDoubleSeconds(time - absl::UnixEpoch()));
  const std::string bytes = event.SerializeAsString();
  return WithSum(LittleEndian<uint64_t>(bytes.size())) + WithSum(bytes);
}

int32_t BigEndianAt(std::string_view bytes, size_t offset) {
  uint32_t number = 0;
  std::memcpy(&number, &bytes[offset], sizeof(number));
  return static_cast<int32_t>(ntohl(number));
}

}  // namespace

std::string OpeningRecords(int64_t first_step, absl::Time time) {
  Event version;
  version.set_file_version("brain.Event:2");
  Event start;
  start.set_step(first_step);
  start.mutable_session_log()->set_status(SessionLog::START);
  return Record(std::move(version), time) + Record(std::move(start), time);
}

std::string SummaryRecord(Summary summary, int64_t step, absl::Time time) {
  Event event;
  event.set_step(step);
  *event.mutable_summary() = std::move(summary);
  return Record(std::move(event), time);
}

void AddScalar(std::string tag, double value, Summary& summary) {
  Summary::Value& entry = *summary.add_value();
  entry.set_tag(std::move(tag));
  entry.set_simple_value(static_cast<float>(value));
}

void AddPicture(std::string tag, std::string file, Summary& summary) {
  Summary::Value& entry = *summary.add_value();
  entry.set_tag(std::move(tag));
  Summary::Image& image = *entry.mutable_image();
  // Only for scripts: TensorBoard's page takes the size from the file.
  if (file.starts_with("\x89PNG") && file.size() >= 24) {
    image.set_width(BigEndianAt(file, 16));
    image.set_height(BigEndianAt(file, 20));
  }
  image.set_encoded_image_string(std::move(file));
}

}  // namespace vla::tensorboard
