// Which programs work together.
#ifndef VLA_COMMON_NET_VERSION_H_
#define VLA_COMMON_NET_VERSION_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "grpcpp/client_context.h"
#include "proto/coordinator.pb.h"

namespace vla {

v1::Version OwnVersion();

// "0.1.0 (protocol 1)", printable whoever sent it.
std::string DescribeVersion(const v1::Version& version);

// FailedPrecondition, with both versions and the remedy, if either is too old
// for the other. `program` is what the message calls the caller.
absl::Status CheckCompatible(std::string_view program,
                             const v1::Version& caller,
                             const v1::Version& coordinator);

// Puts this program's version into the call's metadata.
void AnnounceVersion(grpc::ClientContext& context);

// For the coordinator. `metadata` gives a key's value, or "". A caller that
// announces no version is let in. The message is for the caller to print.
absl::Status CheckAnnouncedVersion(
    std::string_view program,
    absl::FunctionRef<std::string_view(const char* key)> metadata);

}  // namespace vla

#endif  // VLA_COMMON_NET_VERSION_H_
