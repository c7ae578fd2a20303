#include "server/managed.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/proto_json.h"
#include "common/base/text.h"
#include "proto/state.pb.h"

namespace vla {
namespace {

absl::StatusOr<v1::Sharing> ParseSharing(const std::string& share,
                                         const std::string& listen) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(share, absl::MaxSplits(':', 1));
  int port = 0;
  if (!IsPlainHost(parts.first) || !absl::SimpleAtoi(parts.second, &port) ||
      port < 1 || port > 65'535) {
    return absl::InvalidArgumentError(
        absl::StrCat("--share is ", Quoted(share),
                     "; give the HOST:PORT at which others reach this "
                     "coordinator, such as train.example.com:7452"));
  }
  if (!IsPlainHost(listen)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--share_listen is ", Quoted(listen),
                     "; give an IPv4 address, without a port"));
  }
  v1::Sharing sharing;
  sharing.set_host(parts.first);
  sharing.set_listen(listen);
  sharing.set_port(port);
  return sharing;
}

}  // namespace

absl::Status ManageHome(const Home& home, const std::string& share,
                        const std::string& listen) {
  if (share.empty()) {
    VLA_RETURN_IF_ERROR(RemoveAll(home.sharing_file()));
  } else {
    VLA_ASSIGN_OR_RETURN(const v1::Sharing sharing,
                         ParseSharing(share, listen));
    VLA_RETURN_IF_ERROR(WriteJsonFile(home.sharing_file(), sharing));
  }
  return WriteFileAtomically(
      home.managed_file(),
      "While this file exists, vlactl starts and stops nothing here.\n");
}

}  // namespace vla
