#include "common/net/version.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace vla {
namespace {

// Raise the first with any change that a peer must know of, and the second once
// peers below it no longer work with this program.
constexpr int kProtocol = 1;
constexpr int kOldestProtocol = 1;

constexpr char kReleaseKey[] = "vla-release";
constexpr char kProtocolKey[] = "vla-protocol";
constexpr char kOldestProtocolKey[] = "vla-oldest-protocol";

constexpr size_t kMaxReleaseBytes = 64;

}  // namespace

v1::Version OwnVersion() {
  v1::Version version;
  version.set_release(VLA_RELEASE);
  version.set_protocol(kProtocol);
  version.set_oldest_protocol(kOldestProtocol);
  return version;
}

std::string DescribeVersion(const v1::Version& version) {
  return absl::StrCat(
      version.release().empty()
          ? "unknown"
          : Printable(version.release().substr(0, kMaxReleaseBytes)),
      " (protocol ", version.protocol(), ")");
}

absl::Status CheckCompatible(std::string_view program,
                             const v1::Version& caller,
                             const v1::Version& coordinator) {
  const bool too_old = caller.protocol() < coordinator.oldest_protocol();
  if (!too_old && coordinator.protocol() >= caller.oldest_protocol())
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this ", program, ", release ", DescribeVersion(caller), ", is too ",
      too_old ? "old" : "new", " for the coordinator, release ",
      DescribeVersion(coordinator), ". Install the coordinator's release here",
      too_old ? "."
              : ", or upgrade the coordinator and restart it with `vlactl "
                "down` and `vlactl up`."));
}

void AnnounceVersion(grpc::ClientContext& context) {
  context.AddMetadata(kReleaseKey, VLA_RELEASE);
  context.AddMetadata(kProtocolKey, absl::StrCat(kProtocol));
  context.AddMetadata(kOldestProtocolKey, absl::StrCat(kOldestProtocol));
}

absl::Status CheckAnnouncedVersion(
    std::string_view program,
    absl::FunctionRef<std::string_view(const char* key)> metadata) {
  if (metadata(kProtocolKey).empty()) return absl::OkStatus();
  int protocol = 0;
  int oldest = 0;
  if (!absl::SimpleAtoi(metadata(kProtocolKey), &protocol) ||
      (!metadata(kOldestProtocolKey).empty() &&
       !absl::SimpleAtoi(metadata(kOldestProtocolKey), &oldest))) {
    return absl::InvalidArgumentError(
        absl::StrCat("the metadata ", kProtocolKey, " and ", kOldestProtocolKey,
                     " must be whole numbers, or be left out"));
  }
  v1::Version caller;
  caller.set_release(metadata(kReleaseKey));
  caller.set_protocol(protocol);
  caller.set_oldest_protocol(oldest);
  return CheckCompatible(program, caller, OwnVersion());
}

}  // namespace vla
