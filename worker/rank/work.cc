#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "absl/strings/match.h"
#include "common/job/job_state.h"
#include "worker/rank/commands.h"
#include "worker/train/device.h"

namespace vla {
namespace {

// Whether the same job on the same files would fail the same way.
bool IsPermanent(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
         absl::IsFailedPrecondition(status) || absl::IsDataLoss(status) ||
         absl::IsPermissionDenied(status) || absl::IsUnimplemented(status) ||
         absl::IsAlreadyExists(status);
}

bool IsDiskFull(const absl::Status& status) {
  return std::ranges::any_of(std::array{ENOSPC, EDQUOT, EFBIG}, [&](int error) {
    return absl::StrContains(status.message(), std::strerror(error));
  });
}

}  // namespace

int Work() {
  WorkerChannel* channel = WorkerChannel::Open();
  if (channel == nullptr) {
    std::cerr << "only vla-worker starts this; run `vlactl submit`\n";
    return 2;
  }
  KeepFreedMemory();
  // A worker that is gone is for the channel to act on.
  std::signal(SIGPIPE, SIG_IGN);
  // So that a limit on file sizes gives an error that names the file.
  std::signal(SIGXFSZ, SIG_IGN);
  const bool evaluates = channel->orders().assignment().has_evaluation();
  const auto fail = [&](v1::RankFailure::Kind kind, std::string_view what,
                        std::string_view why) {
    channel->ReportFailure(
        kind, evaluates ? std::string(why) : absl::StrCat(what, ": ", why));
    std::_Exit(1);
  };
  // Never destroyed: peers should notice nothing before we have said why, and
  // a backend's destructor would wait for their operations.
  std::optional<Collective> ranks;
  try {
    const absl::Status status =
        evaluates ? Evaluate(*channel) : TrainRank(*channel, ranks);
    if (!evaluates && IsDiskFull(status)) {
      fail(v1::RankFailure::KIND_DISK_FULL,
           "found no room on the disk; make some, or lower checkpoint.keep",
           status.message());
    } else if (!status.ok()) {
      fail(IsPermanent(status) ? v1::RankFailure::KIND_PERMANENT
                               : v1::RankFailure::KIND_TRANSIENT,
           "failed", status.message());
    }
  } catch (const PeerLost& error) {
    fail(v1::RankFailure::KIND_PEER_LOST,
         "could not exchange data with the other ranks", error.what());
  } catch (const c10::OutOfMemoryError& error) {
    fail(v1::RankFailure::KIND_OUT_OF_MEMORY, kOutOfMemory,
         error.what_without_backtrace());
  } catch (const std::bad_alloc& error) {
    fail(v1::RankFailure::KIND_OUT_OF_MEMORY, kOutOfMemory, error.what());
  } catch (const c10::Error& error) {
    // The CPU's allocator has no type of its own for this.
    const bool memory = absl::StrContains(error.msg(), "can't allocate memory");
    fail(memory ? v1::RankFailure::KIND_OUT_OF_MEMORY
                : v1::RankFailure::KIND_TRANSIENT,
         memory ? kOutOfMemory : "failed", error.what_without_backtrace());
  } catch (const std::exception& error) {
    fail(v1::RankFailure::KIND_TRANSIENT, "failed", error.what());
  }
  std::_Exit(0);
}

}  // namespace vla
