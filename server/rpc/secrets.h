// A folder with a cluster's certificate and first tokens. It is made before the
// first start, so that a service manager can give each part its own as files.
#ifndef VLA_SERVER_RPC_SECRETS_H_
#define VLA_SERVER_RPC_SECRETS_H_

#include "common/base/files.h"
#include "server/rpc/certificate.h"
#include "server/rpc/tokens.h"

namespace vla {

// Makes `folder`, for its owner alone, with certificate.pem, key.pem,
// admin.token, viewer.token and worker.token. Never replaces anything.
absl::Status MakeSecrets(const fs::path& folder);

// Admits the folder's tokens, each under its role's name, and returns its
// certificate. A token's file may be missing. Writes nothing.
absl::StatusOr<Certificate> LoadSecrets(const fs::path& folder, Tokens& tokens);

}  // namespace vla

#endif  // VLA_SERVER_RPC_SECRETS_H_
