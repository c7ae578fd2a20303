#include "common/net/home.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "common/base/proto_json.h"
#include "common/base/random.h"
#include "proto/state.pb.h"

namespace vla {

Home Home::FromEnvironment() {
  const char* chosen = std::getenv("VLA_HOME");
  return Home(AbsolutePath(chosen && *chosen ? chosen : "~/.local/state/vla",
                           fs::current_path()));
}

absl::Status Home::Create() const {
  if (Exists(root_ / ".")) return absl::OkStatus();
  VLA_RETURN_IF_ERROR(WithContext(MakeFolders(root_), "VLA_HOME"));
  if (chmod(root_.c_str(), 0700) != 0) return FileError("protect", root_);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Home::ReadToken() const {
  VLA_ASSIGN_OR_RETURN(std::string token, ReadFile(token_file(), 4096));
  absl::StripAsciiWhitespace(&token);
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::FailedPreconditionError(absl::StrCat(
        token_file().string(),
        " holds no token. Delete it, and run `vlactl down` and `vlactl up`."));
  }
  return token;
}

absl::StatusOr<std::string> Home::EnsureToken() const {
  if (!Exists(token_file())) {
    VLA_RETURN_IF_ERROR(
        WriteFileAtomically(token_file(), RandomHex(32) + "\n", 0600));
  } else if (chmod(token_file().c_str(), 0600) != 0) {
    return FileError("protect", token_file());
  }
  return ReadToken();
}

absl::StatusOr<Endpoint> Home::ReadEndpoint() const {
  v1::ServerPorts ports;
  VLA_RETURN_IF_ERROR(ReadJsonFile(ports_file(), ports));
  VLA_ASSIGN_OR_RETURN(std::string token, ReadToken());
  v1::Sharing sharing;
  ReadJsonFile(sharing_file(), sharing).IgnoreError();
  return Endpoint{.address = LoopbackAddress(ports.port()),
                  .secret = std::move(token),
                  .public_host = sharing.host()};
}

}  // namespace vla
