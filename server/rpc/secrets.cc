#include "server/rpc/secrets.h"

#include <sys/stat.h>

#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/random.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

constexpr std::array kRolesOfSecrets = {
    v1::Token::ROLE_ADMIN, v1::Token::ROLE_VIEWER, v1::Token::ROLE_WORKER};
constexpr size_t kMinSecretBytes = 32;

fs::path TokenFileIn(const fs::path& folder, v1::Token::Role role) {
  return folder / absl::StrCat(RoleName(role), ".token");
}

// As it was before an editor or a secret store had it.
absl::StatusOr<std::string> ReadSecretFile(const fs::path& file) {
  VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(file, 1 << 14));
  return absl::StrReplaceAll(
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")),
      {{"\r", ""}});
}

absl::Status WriteSecrets(const fs::path& folder) {
  // The folder guards the files. A container that has one of them mounted
  // reads it as another user.
  const auto write = [](const fs::path& file, const std::string& text) {
    VLA_RETURN_IF_ERROR(WriteFileAtomically(file, text));
    return chmod(file.c_str(), 0644) == 0 ? absl::OkStatus()
                                          : FileError("share", file);
  };
  if (chmod(folder.c_str(), 0700) != 0) return FileError("protect", folder);
  VLA_ASSIGN_OR_RETURN(const Certificate made, MakeCertificate());
  VLA_RETURN_IF_ERROR(write(folder / "certificate.pem", made.certificate));
  VLA_RETURN_IF_ERROR(write(folder / "key.pem", made.key));
  for (const v1::Token::Role role : kRolesOfSecrets) {
    VLA_RETURN_IF_ERROR(
        write(TokenFileIn(folder, role),
              TokenText(RandomHex(32), made.certificate) + "\n"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MakeSecrets(const fs::path& folder) {
  absl::Status status = WriteFolderAtomically(
      AbsolutePath(folder.native(), fs::current_path()), WriteSecrets);
  if (!absl::IsAlreadyExists(status)) return status;
  return absl::AlreadyExistsError(
      folder.string() +
      " exists, and secrets are never replaced; remove it, or name another "
      "folder");
}

absl::StatusOr<Certificate> LoadSecrets(const fs::path& folder,
                                        Tokens& tokens) {
  const auto mend = [](const fs::path& file, std::string_view fault) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.string(), fault,
                     "; take all the files from one run of `vla-server "
                     "--make_secrets DIR`"));
  };
  Certificate pair;
  VLA_ASSIGN_OR_RETURN(pair.certificate,
                       ReadSecretFile(folder / "certificate.pem"));
  VLA_ASSIGN_OR_RETURN(pair.key, ReadSecretFile(folder / "key.pem"));
  pair.certificate += '\n';
  pair.key += '\n';
  if (!KeyFits(pair))
    return mend(folder / "key.pem", " is not the key of certificate.pem");
  for (const v1::Token::Role role : kRolesOfSecrets) {
    const fs::path file = TokenFileIn(folder, role);
    if (!Exists(file)) continue;
    VLA_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(file));
    const absl::StatusOr<Endpoint> parts = MakeEndpoint("", text);
    if (!parts.ok() || parts->secret.size() < kMinSecretBytes ||
        parts->certificate != pair.certificate) {
      return mend(file, " is not a whole token for certificate.pem");
    }
    VLA_RETURN_IF_ERROR(WithContext(
        tokens.Provide(RoleName(role), role, parts->secret), file.string()));
  }
  return pair;
}

}  // namespace vla
