#ifndef VLA_SERVER_RPC_TOKENS_H_
#define VLA_SERVER_RPC_TOKENS_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/base/files.h"
#include "proto/state.pb.h"

namespace vla {

// Who may call. Only the hashes of secrets are kept. Thread-safe.
class Tokens {
 public:
  static constexpr int kMaxTokens = 10'000;

  // `owner_secret` is the state folder's own token, which is an admin's.
  static absl::StatusOr<std::unique_ptr<Tokens>> Open(
      fs::path file, const std::string& owner_secret);
  Tokens(fs::path file, v1::StoredTokens stored,
         const std::string& owner_secret);

  // The token's name and role.
  std::optional<v1::Token> Identify(std::string_view secret) const;
  std::vector<v1::Token> List() const;
  // For the passes of the token of that name. tokens.json alone does not give
  // it, and a later token of the same name has another.
  std::optional<std::string> SigningKey(std::string_view name) const;

  // Admits a token that is kept elsewhere, for as long as this lives.
  absl::Status Provide(const std::string& name, v1::Token::Role role,
                       std::string_view secret);

  // Each returns once the change is on disk. `text` gets the new secret.
  absl::StatusOr<v1::Token> Create(const std::string& name,
                                   v1::Token::Role role);
  absl::StatusOr<v1::Token> Revoke(const std::string& name);

 private:
  absl::Status Replace(v1::StoredTokens stored)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const fs::path file_;
  v1::StoredTokens::Entry owner_;
  mutable absl::Mutex mutex_;
  v1::StoredTokens stored_ ABSL_GUARDED_BY(mutex_);
  v1::StoredTokens provided_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace vla

#endif  // VLA_SERVER_RPC_TOKENS_H_
