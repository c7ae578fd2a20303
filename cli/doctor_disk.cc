#include <fcntl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/diagnosis.h"
#include "common/base/random.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr int64_t kGigabyte = 1'000'000'000;
// The coordinator syncs before every answer.
constexpr absl::Duration kSlowSync = absl::Seconds(1);

struct KnownFileSystem {
  enum Kind : uint8_t { kLocal, kNetwork, kMemory, kFuse };

  // As statfs(2) gives it.
  uint32_t magic;
  std::string_view name;
  Kind kind;
};

constexpr std::array kFileSystems = std::to_array<KnownFileSystem>({
    {0x6969, "NFS", KnownFileSystem::kNetwork},
    {0x517B, "SMB", KnownFileSystem::kNetwork},
    {0xFE534D42, "SMB", KnownFileSystem::kNetwork},
    {0xFF534D42, "SMB", KnownFileSystem::kNetwork},
    {0x0BD00BD0, "Lustre", KnownFileSystem::kNetwork},
    {0x47504653, "GPFS", KnownFileSystem::kNetwork},
    {0x19830326, "BeeGFS", KnownFileSystem::kNetwork},
    {0x00C36400, "CephFS", KnownFileSystem::kNetwork},
    {0x5346414F, "AFS", KnownFileSystem::kNetwork},
    {0x6B414653, "AFS", KnownFileSystem::kNetwork},
    {0x01021997, "9P", KnownFileSystem::kNetwork},
    {0x65735546, "FUSE", KnownFileSystem::kFuse},
    {0x01021994, "tmpfs", KnownFileSystem::kMemory},
    {0xEF53, "ext4", KnownFileSystem::kLocal},
    {0x58465342, "XFS", KnownFileSystem::kLocal},
    {0x9123683E, "Btrfs", KnownFileSystem::kLocal},
    {0x2FC12FC1, "ZFS", KnownFileSystem::kLocal},
    {0x794C7630, "overlayfs", KnownFileSystem::kLocal},
});

constexpr char kMoveHome[] =
    "Set VLA_HOME to a folder on a local disk. Data sets and a job's "
    "output_dir may stay on a shared one.";

Diagnosis DiagnoseFileSystem(const fs::path& home, const fs::path& existing) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "state_folder";
  struct statfs disk = {};
  if (statfs(existing.c_str(), &disk) != 0) {
    return {kCheck, kFault, std::string(FileError("read", existing).message()),
            kMoveHome};
  }
  const auto magic = static_cast<uint32_t>(disk.f_type);
  const auto* known =
      std::ranges::find(kFileSystems, magic, &KnownFileSystem::magic);
  if (known == kFileSystems.end()) {
    return {kCheck, kOk,
            absl::StrFormat("%s is on a file system of type %#x, not NFS",
                            home.string(), magic)};
  }
  const std::string place = absl::StrCat(home.string(), " is on ", known->name);
  switch (known->kind) {
    case KnownFileSystem::kNetwork:
      return {kCheck, kFault,
              place + ", where SQLite's locks and shared memory are not safe",
              kMoveHome};
    case KnownFileSystem::kFuse:
      return {kCheck, kWarning, place + ", which may be a network's",
              kMoveHome};
    case KnownFileSystem::kMemory:
      return {kCheck, kWarning, place + ", which a reboot empties", kMoveHome};
    case KnownFileSystem::kLocal:
      break;
  }
  return {kCheck, kOk, place + ", not NFS"};
}

// Returns how long the sync took.
absl::StatusOr<absl::Duration> TryWriting(const fs::path& folder) {
  const fs::path path = folder / (".vlactl-doctor-" + RandomHex(4));
  VLA_ASSIGN_OR_RETURN(FileWriter writer, FileWriter::Create(path, 0600));
  unlink(path.c_str());
  VLA_RETURN_IF_ERROR(writer.Append(std::string(1 << 20, 'v')));
  const absl::Time start = absl::Now();
  VLA_RETURN_IF_ERROR(writer.Sync());
  return absl::Now() - start;
}

int64_t FreeBytesIn(const fs::path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  return error ? 0 : static_cast<int64_t>(space.available);
}

Diagnosis DiagnoseWriting(const fs::path& folder) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "disk_write";
  const absl::StatusOr<absl::Duration> took = TryWriting(folder);
  if (!took.ok()) {
    return {kCheck, kFault, std::string(took.status().message()),
            "Set VLA_HOME to a folder that this user can write to, on a disk "
            "with room."};
  }
  const std::string finding =
      absl::StrFormat("wrote 1 MB, and synced it in %.0f ms",
                      absl::ToDoubleMilliseconds(*took));
  if (*took < kSlowSync) return {kCheck, kOk, finding};
  return {kCheck, kWarning, finding,
          "Every command that changes a job waits as long. Set VLA_HOME to a "
          "faster or less busy disk."};
}

Diagnosis DiagnoseSpace(const fs::path& folder) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "disk_space";
  const int64_t room = FreeBytesIn(folder);
  const std::string finding =
      absl::StrCat(FormatBytes(room), " free in ", folder.string());
  if (room >= 10 * kGigabyte) return {kCheck, kOk, finding};
  return {kCheck, room < kGigabyte / 4 ? kFault : kWarning, finding,
          "Make room, with `vlactl rm JOB` for one, or move VLA_HOME. `vlactl "
          "plan` tells what a job's checkpoints need."};
}

// Never a fault: without it ranks fall back on sockets, and the collective's
// own check finds where they cannot.
Diagnosis DiagnoseSharedMemory() {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "shared_memory";
  constexpr char kFolder[] = "/dev/shm";
  constexpr char kRemedy[] =
      "Ranks of one host exchange gradients there. Give it several GB: "
      "--shm-size for a container, or `mount -o remount,size=8g /dev/shm`.";
  if (const auto written = TryWriting(kFolder); !written.ok())
    return {kCheck, kWarning, std::string(written.status().message()), kRemedy};
  const int64_t room = FreeBytesIn(kFolder);
  const std::string finding =
      absl::StrCat(FormatBytes(room), " free in ", kFolder);
  if (room >= kGigabyte) return {kCheck, kOk, finding};
  return {kCheck, kWarning, finding, kRemedy};
}

}  // namespace

void DiagnoseDisks(const fs::path& home, const DiagnosisSink& report) {
  fs::path existing = home;
  while (!Exists(existing) && existing.has_relative_path())
    existing = existing.parent_path();
  report(DiagnoseFileSystem(home, existing));
  report(DiagnoseWriting(existing));
  report(DiagnoseSpace(existing));
  report(DiagnoseSharedMemory());
}

}  // namespace vla
