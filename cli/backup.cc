// backup.
#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <iostream>
#include <string>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "common/base/file_lock.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/database/copy.h"

namespace vla {
namespace {

absl::Status BackupExists(const fs::path& file) {
  return absl::InvalidArgumentError(
      file.string() + " exists; choose another name, or add --force");
}

absl::Status CheckBackupName(const fs::path& file, const Home& home,
                             bool replace) {
  std::error_code ignored;
  if (!fs::is_directory(file.parent_path(), ignored)) {
    return absl::InvalidArgumentError("there is no folder " +
                                      file.parent_path().string());
  }
  if (fs::equivalent(file.parent_path(), home.root(), ignored)) {
    return absl::InvalidArgumentError(
        "the state folder's files are the coordinator's; choose another "
        "folder, "
        "best on another disk");
  }
  const fs::file_status found = fs::symlink_status(file, ignored);
  if (!fs::exists(found)) return absl::OkStatus();
  if (!fs::is_regular_file(found)) {
    return absl::InvalidArgumentError(
        file.string() + " is not a plain file; give the name of a new one");
  }
  return replace ? absl::OkStatus() : BackupExists(file);
}

void RemoveDraftOnSignal(const fs::path& draft) {
  static const char* doomed = nullptr;
  doomed = (new std::string(draft))->c_str();
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    std::signal(number, [](int caught) {
      unlink(doomed);
      _Exit(128 + caught);
    });
  }
}

absl::Status ReceiveBackup(Client& client, const fs::path& draft) {
  return client.Retry(
      absl::Seconds(5), [&](Client::Stub& stub, grpc::ClientContext& context) {
        // Each attempt gets a new copy.
        absl::StatusOr<FileWriter> writer = FileWriter::Create(draft, 0600);
        absl::Status written = writer.status();
        const auto stream = stub.BackUp(&context, v1::BackUpRequest());
        for (v1::BackUpPart part; written.ok() && stream->Read(&part);)
          written = writer->Append(part.data());
        if (written.ok()) return stream->Finish();
        context.TryCancel();
        stream->Finish();
        // Not the disk's own code, which could pass for a lost connection.
        return ToGrpc(absl::AbortedError(written.message()));
      });
}

absl::Status CopyStoppedDatabase(const Home& home, const fs::path& draft) {
  if (!Exists(home.database())) {
    return absl::NotFoundError(
        absl::StrCat("there is no database in ", home.root().string(),
                     "; set VLA_HOME or --server to the cluster to back up"));
  }
  return CopyDatabase(home.database(), draft, [] { return true; });
}

absl::Status SyncPath(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const Descriptor opened, OpenFile(path, O_RDONLY));
  return fsync(opened.get()) == 0 ? absl::OkStatus() : FileError("sync", path);
}

absl::Status PublishBackup(const fs::path& draft, const fs::path& file,
                           bool replace) {
  VLA_RETURN_IF_ERROR(SyncPath(draft));
  // link(2) refuses a file that has appeared meanwhile. Some disks lack it.
  const bool linked = !replace && link(draft.c_str(), file.c_str()) == 0;
  if (!linked) {
    if (!replace && Exists(file)) return BackupExists(file);
    if (std::rename(draft.c_str(), file.c_str()) != 0)
      return FileError("write", file);
  }
  return SyncPath(file.parent_path());
}

}  // namespace

absl::Status BackupCommand(Client& client, const Options& options) {
  const fs::path file = AbsolutePath(options.to, fs::current_path());
  VLA_RETURN_IF_ERROR(CheckBackupName(file, client.home(), options.force));
  const fs::path draft =
      absl::StrCat(file.string(), ".", RandomHex(4), ".partial");
  RemoveDraftOnSignal(draft);
  VLA_RETURN_IF_ERROR(
      OpenFile(draft, O_WRONLY | O_CREAT | O_EXCL, 0600).status());
  const absl::Cleanup remove = [&] { unlink(draft.c_str()); };

  const bool live =
      !client.is_local() || FileLock::Holder(client.home().server_lock());
  VLA_RETURN_IF_ERROR(live ? ReceiveBackup(client, draft)
                           : CopyStoppedDatabase(client.home(), draft));
  VLA_ASSIGN_OR_RETURN(
      const DatabaseSummary summary,
      WithContext(VerifyDatabase(draft), "the copy is damaged, and not kept"));
  VLA_RETURN_IF_ERROR(PublishBackup(draft, file, options.force));

  const auto bytes = static_cast<int64_t>(fs::file_size(file));
  if (options.json) {
    PrintJson({{"path", file.string()},
               {"bytes", bytes},
               {"jobs", summary.jobs},
               {"database_format", summary.format},
               {"live", live}});
  } else {
    std::cout << "Wrote and verified " << Printable(file.string()) << ": "
              << Counted(summary.jobs, "job") << ", " << FormatBytes(bytes)
              << (live ? "" : ", from the stopped coordinator's file")
              << ". Checkpoints and tokens are not in it.\n";
  }
  return absl::OkStatus();
}

}  // namespace vla
