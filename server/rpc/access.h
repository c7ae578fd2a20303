// Who may do what.
#ifndef VLA_SERVER_RPC_ACCESS_H_
#define VLA_SERVER_RPC_ACCESS_H_

#include <string_view>

#include "grpcpp/server_context.h"
#include "server/rpc/tokens.h"

namespace vla {

// Open to every role and version.
inline constexpr std::string_view kGetVersionMethod =
    "/vla.v1.Coordinator/GetVersion";

// From the value of the metadata `authorization`.
absl::StatusOr<v1::Token> Authenticate(const Tokens& tokens,
                                       std::string_view authorization);
// Asks anew, so it fails once the call's token is revoked.
absl::StatusOr<v1::Token> CallerOf(const grpc::ServerContextBase& context,
                                   const Tokens& tokens);

// `method` is a path such as "/vla.v1.Coordinator/GetJob". One that is not
// known here is for admins alone.
absl::Status MayCall(const v1::Token& caller, std::string_view method);
absl::Status MayChange(const v1::Token& caller, const v1::JobStatus& job);

// Workers choose whose commands they run, so not even an admin may change those
// of somebody else's job.
absl::Status MayRevise(const v1::Token& caller, const v1::JobStatus& job,
                       const v1::Job& before, const v1::Job& after);

}  // namespace vla

#endif  // VLA_SERVER_RPC_ACCESS_H_
