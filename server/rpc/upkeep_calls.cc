// ClientService's calls for looking after an installation.
#include <fcntl.h>

#include <algorithm>
#include <mutex>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "common/database/copy.h"
#include "common/net/channel.h"
#include "common/net/version.h"
#include "server/rpc/access.h"
#include "server/rpc/client_service.h"

namespace vla {
namespace {

constexpr int64_t kBackUpPartBytes = 1 << 20;

// The copy has no name once this returns, so a slow reader holds up neither
// the database's log nor the next backup.
absl::StatusOr<FileReader> OpenCopyOf(const fs::path& database,
                                      const grpc::ServerContext& context) {
  static std::mutex copying;
  const std::unique_lock lock(copying, std::try_to_lock);
  if (!lock) {
    return absl::ResourceExhaustedError(
        "another backup is being made; try again when it is done");
  }
  // Always the same name, so that what a crash leaves is removed.
  const fs::path copy = database.string() + ".copy";
  const absl::Cleanup remove = [&] { unlink(copy.c_str()); };
  VLA_RETURN_IF_ERROR(
      OpenFile(copy, O_WRONLY | O_CREAT | O_TRUNC, 0600).status());
  VLA_RETURN_IF_ERROR(
      CopyDatabase(database, copy, [&] { return !context.IsCancelled(); }));
  return FileReader::Open(copy);
}

absl::Status SendCopyOf(const fs::path& database,
                        const grpc::ServerContext& context,
                        const Tokens& tokens,
                        grpc::ServerWriter<v1::BackUpPart>& writer) {
  VLA_ASSIGN_OR_RETURN(const FileReader copy, OpenCopyOf(database, context));
  v1::BackUpPart part;
  for (int64_t sent = 0; sent < copy.size(); sent += kBackUpPartBytes) {
    VLA_RETURN_IF_ERROR(CallerOf(context, tokens).status());
    std::string& data = *part.mutable_data();
    data.resize(std::min(kBackUpPartBytes, copy.size() - sent));
    VLA_RETURN_IF_ERROR(copy.Read(sent, data));
    if (!writer.Write(part)) return absl::CancelledError();
  }
  return absl::OkStatus();
}

}  // namespace

grpc::Status ClientService::GetVersion(Context* /*context*/,
                                       const v1::GetVersionRequest* /*request*/,
                                       v1::Version* response) {
  *response = OwnVersion();
  return grpc::Status::OK;
}

grpc::Status ClientService::BackUp(Context* context,
                                   const v1::BackUpRequest* /*request*/,
                                   grpc::ServerWriter<v1::BackUpPart>* writer) {
  return ToGrpc(SendCopyOf(settings_.database, *context, tokens_, *writer));
}

}  // namespace vla
