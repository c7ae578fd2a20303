#include <utility>

#include "absl/strings/str_format.h"
#include "worker/data/job_data.h"
#include "worker/rank/commands.h"
#include "worker/rank/local_job.h"
#include "worker/rank/rank_cache.h"
#include "worker/train/device.h"
#include "worker/train/trainer.h"

namespace vla {

absl::Status TrainRank(WorkerChannel& channel,
                       std::optional<Collective>& ranks) {
  const v1::RankOrders& orders = channel.orders();
  const v1::Assignment& assignment = orders.assignment();
  const v1::Job& job = assignment.job();
  Membership membership = {.rank = orders.rank(),
                           .size = assignment.world_size()};
  if (!assignment.address().empty()) membership.host = assignment.address();
  // First, so that the address travels while the data is being read.
  if (membership.rank == 0 && membership.size > 1) {
    VLA_ASSIGN_OR_RETURN(membership.rendezvous,
                         Rendezvous::Open(membership.host));
    channel.AnnounceRendezvous(membership.rendezvous.address);
  }
  VLA_ASSIGN_OR_RETURN(membership.device, SetUpDevice(job, orders.gpu_index()));
  channel.Log(absl::StrFormat("rank %d of %d on %s, attempt %d, process %d",
                              membership.rank, membership.size,
                              membership.device.str(), assignment.attempt(),
                              getpid()));

  const bool first = membership.rank == 0;
  const auto join = [&]() -> absl::Status {
    if (membership.size == 1) {
      ranks.emplace(membership.device);
      return absl::OkStatus();
    }
    if (!first) membership.rendezvous.address = channel.AwaitRendezvous();
    VLA_ASSIGN_OR_RETURN(ranks, Collective::Join(std::move(membership)));
    return absl::OkStatus();
  };
  LocalJob paths = {job, job};
  if (UsesHub(job)) {
    VLA_RETURN_IF_ERROR(join());
    VLA_ASSIGN_OR_RETURN(paths, LocalizeOnRanks(channel, *ranks));
  }

  const std::unique_ptr<ContentCache> cache = OpenHostCache(channel);
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<JobData> data,
                       JobData::Open(paths.local, cache.get()));
  if (first && assignment.attempt() == 1) {
    for (const std::string& warning : data->warnings())
      channel.OnWarning(warning);
  }

  if (!ranks) VLA_RETURN_IF_ERROR(join());
  Run run = {paths.local,
             *data,
             *ranks,
             channel,
             {assignment.checkpoint_dir(), assignment.attempt()}};
  run.stored_job = &paths.pinned;
  run.host = absl::StrCat(assignment.ranks(0).rank());
  for (const v1::Checkpoint& checkpoint : assignment.resume_from()) {
    run.resume_from.emplace_back(checkpoint.path());
  }
  run.past_seconds = assignment.past_seconds();
  run.past_failures = assignment.past_failures();
  run.cache = cache.get();
  return Train(run);
}

}  // namespace vla
