// share, token and tokens.
#include <iostream>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "cli/listing.h"
#include "cli/local_cluster.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/job/job_state.h"
#include "proto/state.pb.h"

namespace vla {
namespace {

constexpr int kDefaultSharedPort = 7452;

absl::StatusOr<v1::Token> CreateToken(Client& client, const std::string& name,
                                      v1::Token::Role role) {
  v1::Token request;
  request.set_name(Printable(name));
  request.set_role(role);
  VLA_ASSIGN_OR_RETURN(v1::Token token,
                       client.Call(&Client::Stub::CreateToken, request));
  if (token.server().empty()) token.set_server(client.address());
  return token;
}

// The secret goes into the environment, since arguments show in `ps`.
void PrintHowToUse(const v1::Token& token) {
  if (token.role() == v1::Token::ROLE_WORKER) {
    std::cout << "To join a worker, run this on its host:\n\n  VLA_TOKEN="
              << token.text() << ' '
              << Printable(SiblingProgram("vla-worker").string())
              << " --server " << token.server() << '\n';
  } else {
    std::cout << "Give " << token.name()
              << " this line, for their shell:\n\n  export VLA_SERVER="
              << token.server() << " VLA_TOKEN=" << token.text() << '\n';
  }
  std::cout << "\nIt is not shown again. `vlactl token revoke " << token.name()
            << "` ends its use.\n";
}

absl::StatusOr<v1::Sharing> ChooseSharing(const Options& options) {
  if (!IsPlainHost(options.host) || !IsPlainHost(options.listen)) {
    return absl::InvalidArgumentError(
        "give --host the name or IPv4 address by which other machines reach "
        "this one, without a port");
  }
  VLA_RETURN_IF_ERROR(OwnAddressTowards(options.host).status());
  v1::Sharing sharing;
  sharing.set_host(options.host);
  sharing.set_listen(options.listen);
  sharing.set_port(options.port.value_or(kDefaultSharedPort));
  if (sharing.port() == 0)
    return absl::InvalidArgumentError(
        "other machines must know the port, so --port cannot be 0");
  return sharing;
}

}  // namespace

absl::Status ShareCommand(Client& client, const Options& options) {
  VLA_RETURN_IF_ERROR(RequireLocal(client));
  std::optional<v1::Sharing> sharing;
  if (!options.undo) {
    VLA_ASSIGN_OR_RETURN(sharing, ChooseSharing(options));
  }
  VLA_RETURN_IF_ERROR(ChangeSharing(client, sharing));
  if (options.undo) {
    std::cout << (options.json ? "{}\n"
                               : "The cluster listens on loopback only.\n");
    return absl::OkStatus();
  }
  absl::StatusOr<v1::Token> token =
      CreateToken(client, "workers", v1::Token::ROLE_WORKER);
  for (int number = 2; absl::IsAlreadyExists(token.status()); ++number) {
    token = CreateToken(client, absl::StrCat("workers-", number),
                        v1::Token::ROLE_WORKER);
  }
  VLA_RETURN_IF_ERROR(token.status());
  if (options.json) {
    PrintJson(AsJson(*token));
    return absl::OkStatus();
  }
  std::cout << "The cluster is open at " << token->server()
            << ", with TLS. `vlactl token create NAME` lets a user in.\n";
  PrintHowToUse(*token);
  return absl::OkStatus();
}

absl::Status CreateTokenCommand(Client& client, const Options& options) {
  v1::Token::Role role = v1::Token::ROLE_UNSPECIFIED;
  if (!v1::Token::Role_Parse("ROLE_" + absl::AsciiStrToUpper(options.role),
                             &role)) {
    return absl::InvalidArgumentError(
        "--role takes admin, user, viewer or worker");
  }
  VLA_ASSIGN_OR_RETURN(const v1::Token token,
                       CreateToken(client, options.name, role));
  if (options.json) {
    PrintJson(AsJson(token));
  } else {
    PrintHowToUse(token);
  }
  return absl::OkStatus();
}

absl::Status RevokeTokenCommand(Client& client, const Options& options) {
  v1::Token request;
  request.set_name(Printable(options.name));
  VLA_ASSIGN_OR_RETURN(const v1::Token token,
                       client.Call(&Client::Stub::RevokeToken, request));
  if (options.json) {
    PrintJson(AsJson(token));
  } else {
    std::cout << "Revoked " << token.name() << ". Its jobs go on.\n";
  }
  return absl::OkStatus();
}

absl::Status TokensCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const auto listed, client.Call(&Client::Stub::ListTokens,
                                                      v1::ListTokensRequest()));
  Listing listing(options.json, {"NAME", "ROLE", "CREATED"}, "");
  for (const v1::Token& token : listed.tokens()) {
    listing.Add(
        token, {token.name(), RoleName(token.role()),
                token.created_ms() == 0 ? "" : FormatTime(token.created_ms())});
  }
  listing.Close();
  return absl::OkStatus();
}

}  // namespace vla
