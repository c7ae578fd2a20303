#include <malloc.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "worker/rank/commands.h"

namespace vla {
namespace {

// By default every large tensor is mapped, faulted in and unmapped again in
// every step.
void KeepFreedMemory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
}

// Whether the same job on the same files would fail the same way.
bool IsPermanent(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
         absl::IsFailedPrecondition(status) || absl::IsDataLoss(status) ||
         absl::IsPermissionDenied(status) || absl::IsUnimplemented(status) ||
         absl::IsAlreadyExists(status);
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
    if (!status.ok()) {
      fail(IsPermanent(status) ? v1::RankFailure::KIND_PERMANENT
                               : v1::RankFailure::KIND_TRANSIENT,
           "failed", status.message());
    }
  } catch (const PeerLost& error) {
    fail(v1::RankFailure::KIND_PEER_LOST,
         "could not exchange data with the other ranks", error.what());
  } catch (const c10::OutOfMemoryError& error) {
    fail(v1::RankFailure::KIND_TRANSIENT,
         "ran out of memory; lower train.micro_batch_size or data.image_size",
         error.what_without_backtrace());
  } catch (const c10::Error& error) {
    fail(v1::RankFailure::KIND_TRANSIENT, "failed",
         error.what_without_backtrace());
  } catch (const std::exception& error) {
    fail(v1::RankFailure::KIND_TRANSIENT, "failed", error.what());
  }
  std::_Exit(0);
}

}  // namespace vla
