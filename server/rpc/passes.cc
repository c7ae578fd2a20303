#include "server/rpc/passes.h"

#include <openssl/hmac.h>

#include <array>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/secret.h"

namespace vla {
namespace {

constexpr absl::Duration kPagePassLife = absl::Hours(30 * 24);
constexpr size_t kSealBytes = 16;

// "pass-SEAL-EXPIRY-HOLDER".
std::string SignPass(std::string_view key, std::string_view holder,
                     std::string_view purpose, int64_t expiry) {
  const std::string claim = absl::StrCat(expiry, "-", holder);
  const std::string text = absl::StrCat(claim, " ", purpose);
  std::array<unsigned char, EVP_MAX_MD_SIZE> seal;
  ABSL_CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                  reinterpret_cast<const unsigned char*>(text.data()),
                  text.size(), seal.data(), nullptr));
  return absl::StrCat(
      "pass-",
      absl::BytesToHexString(
          {reinterpret_cast<const char*>(seal.data()), kSealBytes}),
      "-", claim);
}

}  // namespace

std::string MakePass(const Tokens& tokens, std::string_view holder,
                     std::string_view purpose, absl::Time expiry) {
  // A token that was just revoked gets a pass that never holds.
  return SignPass(tokens.SigningKey(holder).value_or("revoked"), holder,
                  purpose, absl::ToUnixSeconds(expiry));
}

std::string MakePagePass(const Tokens& tokens, std::string_view holder) {
  return MakePass(tokens, holder, kPagePurpose, absl::Now() + kPagePassLife);
}

std::optional<std::string> PassHolder(const Tokens& tokens,
                                      std::string_view pass,
                                      std::string_view purpose,
                                      absl::Time now) {
  const std::vector<std::string> parts =
      absl::StrSplit(pass, absl::MaxSplits('-', 3));
  int64_t expiry = 0;
  if (parts.size() != 4 || !absl::SimpleAtoi(parts[2], &expiry) ||
      expiry <= absl::ToUnixSeconds(now))
    return std::nullopt;
  const std::optional<std::string> key = tokens.SigningKey(parts[3]);
  if (!key || !SameSecret(pass, SignPass(*key, parts[3], purpose, expiry)))
    return std::nullopt;
  return parts[3];
}

}  // namespace vla
