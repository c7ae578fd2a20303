#ifndef VLA_COMMON_BASE_MESSAGE_SOCKET_H_
#define VLA_COMMON_BASE_MESSAGE_SOCKET_H_

#include <cstdint>
#include <utility>

#include "common/base/descriptor.h"
#include "common/base/status.h"
#include "google/protobuf/message_lite.h"

namespace vla {

// Carries whole Protobuf messages, of up to about 200 kB, between a process and
// its child. A kill never leaves half of one. Thread-safe.
class MessageSocket {
 public:
  enum class Wait : uint8_t { kNo, kYes };
  enum class Received : uint8_t { kMessage, kNothingYet, kClosed };

  static absl::StatusOr<std::pair<MessageSocket, MessageSocket>> MakePair();
  explicit MessageSocket(Descriptor fd) : fd_(std::move(fd)) {}

  int fd() const { return fd_.get(); }

  absl::Status Send(const google::protobuf::MessageLite& message,
                    Wait wait) const;
  Received Receive(google::protobuf::MessageLite& message, Wait wait) const;

 private:
  Descriptor fd_;
};

}  // namespace vla

#endif  // VLA_COMMON_BASE_MESSAGE_SOCKET_H_
