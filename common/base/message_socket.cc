#include "common/base/message_socket.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <string>

namespace vla {
namespace {

int Flags(MessageSocket::Wait wait) {
  return wait == MessageSocket::Wait::kYes ? 0 : MSG_DONTWAIT;
}

ssize_t ReceiveBytes(int fd, std::string& bytes, int flags) {
  ssize_t size = 0;
  // ECONNRESET says, once, that the peer left messages unread. Those that it
  // sent are still to come.
  do {
    size = recv(fd, bytes.data(), bytes.size(), flags);
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  return size;
}

}  // namespace

absl::StatusOr<std::pair<MessageSocket, MessageSocket>>
MessageSocket::MakePair() {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket");
  }
  return std::pair(MessageSocket(Descriptor(ends[0])),
                   MessageSocket(Descriptor(ends[1])));
}

absl::Status MessageSocket::Send(const google::protobuf::MessageLite& message,
                                 Wait wait) const {
  // The leading byte tells an empty message from the end of the stream.
  const std::string bytes = "m" + message.SerializeAsString();
  if (TEMP_FAILURE_RETRY(send(fd(), bytes.data(), bytes.size(),
                              MSG_NOSIGNAL | Flags(wait))) < 0) {
    return absl::ErrnoToStatus(errno, "cannot send a message");
  }
  return absl::OkStatus();
}

MessageSocket::Received MessageSocket::Receive(
    google::protobuf::MessageLite& message, Wait wait) const {
  std::string bytes;
  const ssize_t size =
      ReceiveBytes(fd(), bytes, MSG_PEEK | MSG_TRUNC | Flags(wait));
  if (size < 0 && errno == EAGAIN) return Received::kNothingYet;
  if (size <= 0) return Received::kClosed;
  bytes.resize(size);
  const bool whole = ReceiveBytes(fd(), bytes, 0) == size &&
                     message.ParseFromString(std::string_view(bytes).substr(1));
  return whole ? Received::kMessage : Received::kClosed;
}

}  // namespace vla
