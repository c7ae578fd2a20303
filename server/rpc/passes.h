// A pass stands for a token, but for one purpose alone, and until it expires or
// that token is revoked. It is a signature, so nothing is stored.
#ifndef VLA_SERVER_RPC_PASSES_H_
#define VLA_SERVER_RPC_PASSES_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "server/rpc/tokens.h"

namespace vla {

inline constexpr std::string_view kPagePurpose = "page";

// For the token named `holder`. It has only letters, digits, - and _.
std::string MakePass(const Tokens& tokens, std::string_view holder,
                     std::string_view purpose, absl::Time expiry);
// For kPagePurpose and 30 days.
std::string MakePagePass(const Tokens& tokens, std::string_view holder);

// The name of its token, if it holds for `purpose` at `now`.
std::optional<std::string> PassHolder(const Tokens& tokens,
                                      std::string_view pass,
                                      std::string_view purpose, absl::Time now);

}  // namespace vla

#endif  // VLA_SERVER_RPC_PASSES_H_
