#include <malloc.h>

#include <cstdlib>
#include <iostream>
#include <limits>
#include <utility>

#include "absl/strings/str_format.h"
#include "worker/data/job_data.h"
#include "worker/rank/commands.h"
#include "worker/rank/worker_channel.h"
#include "worker/train/device.h"
#include "worker/train/trainer.h"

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

absl::Status TrainRank(WorkerChannel& channel,
                       std::optional<Collective>& ranks) {
  const v1::RankOrders& orders = channel.orders();
  const v1::Assignment& assignment = orders.assignment();
  const v1::Job& job = assignment.job();
  Membership membership = {.rank = orders.rank(),
                           .size = assignment.world_size()};
  // First, so that the address travels while the data is being read.
  if (membership.rank == 0 && membership.size > 1) {
    VLA_ASSIGN_OR_RETURN(membership.rendezvous, Rendezvous::Open());
    channel.AnnounceRendezvous(membership.rendezvous.address);
  }
  VLA_ASSIGN_OR_RETURN(membership.device, SetUpDevice(job, orders.gpu_index()));
  channel.Log(absl::StrFormat("rank %d of %d on %s, attempt %d, process %d",
                              membership.rank, membership.size,
                              membership.device.str(), assignment.attempt(),
                              getpid()));

  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<JobData> data, JobData::Open(job));
  if (membership.rank == 0 && assignment.attempt() == 1) {
    for (const std::string& warning : data->warnings())
      channel.OnWarning(warning);
  }

  if (membership.size == 1) {
    ranks.emplace(membership.device);
  } else {
    if (membership.rank > 0)
      membership.rendezvous.address = channel.AwaitRendezvous();
    VLA_ASSIGN_OR_RETURN(ranks, Collective::Join(std::move(membership)));
  }
  Run run = {job,
             *data,
             *ranks,
             channel,
             {assignment.checkpoint_dir(), assignment.attempt()}};
  for (const v1::Checkpoint& checkpoint : assignment.resume_from()) {
    run.resume_from.emplace_back(checkpoint.path());
  }
  return Train(run);
}

}  // namespace

int TrainCommand() {
  WorkerChannel* channel = WorkerChannel::Open();
  if (channel == nullptr) {
    std::cerr << "only vla-worker starts training; run `vlactl submit`\n";
    return 2;
  }
  KeepFreedMemory();
  const auto fail = [&](v1::RankFailure::Kind kind, std::string_view what,
                        std::string_view why) {
    channel->ReportFailure(kind, absl::StrCat(what, ": ", why));
    std::_Exit(1);
  };
  // Never destroyed: peers should notice nothing before we have said why, and
  // a backend's destructor would wait for their operations.
  std::optional<Collective> ranks;
  try {
    const absl::Status status = TrainRank(*channel, ranks);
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
