#include "server/rpc/tokens.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "common/base/proto_json.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

// Secrets are 256 random bits, so a slow hash would add nothing.
std::string Hash(std::string_view secret) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(),
         digest.data());
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(digest.data()), digest.size()});
}

auto FindByName(const v1::StoredTokens& stored, const std::string& name) {
  return std::ranges::find_if(stored.entries(), [&](const auto& entry) {
    return absl::EqualsIgnoreCase(entry.token().name(), name);
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tokens>> Tokens::Open(
    fs::path file, const std::string& owner_secret) {
  v1::StoredTokens stored;
  if (Exists(file)) VLA_RETURN_IF_ERROR(ReadJsonFile(file, stored));
  return std::make_unique<Tokens>(std::move(file), std::move(stored),
                                  owner_secret);
}

Tokens::Tokens(fs::path file, v1::StoredTokens stored,
               const std::string& owner_secret)
    : file_(std::move(file)), stored_(std::move(stored)) {
  owner_.mutable_token()->set_name(kOwner);
  owner_.mutable_token()->set_role(v1::Token::ROLE_ADMIN);
  owner_.set_sha256(Hash(owner_secret));
}

std::optional<v1::Token> Tokens::Identify(std::string_view secret) const {
  // The time that comparing hashes takes tells nothing of a secret.
  const std::string hash = Hash(secret);
  if (hash == owner_.sha256()) return owner_.token();
  const absl::ReaderMutexLock lock(mutex_);
  for (const v1::StoredTokens* tokens : {&provided_, &stored_}) {
    const auto found = std::ranges::find(tokens->entries(), hash,
                                         &v1::StoredTokens::Entry::sha256);
    if (found != tokens->entries().end()) return found->token();
  }
  return std::nullopt;
}

std::vector<v1::Token> Tokens::List() const {
  std::vector<v1::Token> tokens = {owner_.token()};
  const absl::ReaderMutexLock lock(mutex_);
  for (const auto& entry : provided_.entries()) tokens.push_back(entry.token());
  for (const auto& entry : stored_.entries()) tokens.push_back(entry.token());
  return tokens;
}

std::optional<std::string> Tokens::SigningKey(std::string_view name) const {
  if (name == kOwner) return owner_.sha256();
  const absl::ReaderMutexLock lock(mutex_);
  for (const v1::StoredTokens* tokens : {&provided_, &stored_}) {
    for (const auto& entry : tokens->entries()) {
      if (entry.token().name() == name) return owner_.sha256() + entry.sha256();
    }
  }
  return std::nullopt;
}

absl::Status Tokens::Provide(const std::string& name, v1::Token::Role role,
                             std::string_view secret) {
  if (const std::optional<v1::Token> other = Identify(secret)) {
    return absl::AlreadyExistsError("the token " + other->name() +
                                    " has the same secret; give each its own");
  }
  const absl::MutexLock lock(mutex_);
  // Jobs belong to names.
  if (FindByName(stored_, name) != stored_.entries().end()) {
    return absl::AlreadyExistsError(
        "there is a token named " + name +
        " already; start without this file, and revoke that one");
  }
  v1::StoredTokens::Entry& entry = *provided_.add_entries();
  entry.mutable_token()->set_name(name);
  entry.mutable_token()->set_role(role);
  entry.set_sha256(Hash(secret));
  return absl::OkStatus();
}

absl::StatusOr<v1::Token> Tokens::Create(const std::string& name,
                                         v1::Token::Role role) {
  if (!IsIdentifier(name) || role == v1::Token::ROLE_UNSPECIFIED ||
      !v1::Token::Role_IsValid(role)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a token needs a role, and a name of up to ",
                     kMaxIdentifierBytes, " letters, digits, - and _"));
  }
  const absl::MutexLock lock(mutex_);
  if (absl::EqualsIgnoreCase(name, kOwner) ||
      FindByName(provided_, name) != provided_.entries().end() ||
      FindByName(stored_, name) != stored_.entries().end()) {
    return absl::AlreadyExistsError(
        "there is a token named " + name +
        "; revoke it first, or choose another name");
  }
  if (stored_.entries_size() >= kMaxTokens) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "there are ", kMaxTokens, " tokens, which is the limit; revoke some"));
  }
  v1::Token token;
  token.set_name(name);
  token.set_role(role);
  token.set_created_ms(absl::ToUnixMillis(absl::Now()));
  v1::StoredTokens stored = stored_;
  v1::StoredTokens::Entry& entry = *stored.add_entries();
  *entry.mutable_token() = token;
  token.set_text(RandomHex(32));
  entry.set_sha256(Hash(token.text()));
  VLA_RETURN_IF_ERROR(Replace(std::move(stored)));
  return token;
}

absl::StatusOr<v1::Token> Tokens::Revoke(const std::string& name) {
  if (name == kOwner) {
    return absl::FailedPreconditionError(
        "to replace the owner's token, run `vlactl down`, delete the file "
        "`token` of the state folder, and run `vlactl up`");
  }
  const absl::MutexLock lock(mutex_);
  if (FindByName(provided_, name) != provided_.entries().end()) {
    return absl::FailedPreconditionError(
        "the token " + name +
        " comes from vla-server's --secrets; change or remove its file there, "
        "and restart the coordinator");
  }
  v1::StoredTokens stored = stored_;
  const auto found = FindByName(stored, name);
  if (found == stored.entries().end())
    return absl::NotFoundError("there is no token " + Quoted(name) +
                               "; `vlactl tokens` lists them");
  v1::Token token = found->token();
  stored.mutable_entries()->erase(found);
  VLA_RETURN_IF_ERROR(Replace(std::move(stored)));
  return token;
}

absl::Status Tokens::Replace(v1::StoredTokens stored) {
  VLA_ASSIGN_OR_RETURN(const std::string json, ToJson(stored));
  VLA_RETURN_IF_ERROR(WriteFileAtomically(file_, json, 0600));
  stored_ = std::move(stored);
  return absl::OkStatus();
}

}  // namespace vla
