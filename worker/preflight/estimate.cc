#include "worker/preflight/estimate.h"

#include <functional>
#include <numeric>

#include "absl/strings/ascii.h"
#include "common/job/schedule.h"
#include "worker/data/job_data.h"
#include "worker/models/adapters.h"
#include "worker/train/footprint.h"
#include "worker/train/parameter_groups.h"

namespace vla {
namespace {

std::string NameOf(v1::TrainSettings::Sharding sharding) {
  return absl::AsciiStrToLower(v1::TrainSettings::Sharding_Name(sharding));
}

Record MemoryOf(const Model& model, v1::TrainSettings train, int shards) {
  Record memory;
  for (const auto sharding :
       {v1::TrainSettings::NONE, v1::TrainSettings::OPTIMIZER,
        v1::TrainSettings::FULL}) {
    train.set_sharding(sharding);
    const Footprint footprint = FootprintOf(model, train, shards);
    memory[NameOf(sharding)] = {{"state_bytes", footprint.state},
                                {"saving_bytes", footprint.copy_for_saving}};
  }
  return memory;
}

}  // namespace

absl::StatusOr<Record> EstimateJob(const v1::Job& job, int host_ranks) {
  for (int i = 0; i < job.pretrained_size(); ++i) {
    if (!job.pretrained(i).has_job()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("pretrained.", i,
                     ".job: `plan` asks no cluster. In its place, give the "
                     "folder that `vlactl checkpoints` lists as `path`."));
  }
  VLA_ASSIGN_OR_RETURN(const auto source, JobData::Open(job));
  v1::DataProfile data = source->profile();
  VLA_ASSIGN_OR_RETURN(const Assets assets,
                       FamilyOf(job).Begin(job, *source, data));
  VLA_ASSIGN_OR_RETURN(const auto model, BuildModel(job, data, assets));
  const v1::TrainSettings& train = job.train();
  VLA_RETURN_IF_ERROR(
      ApplyGroups(
          *model, train.optimizer(),
          std::bind_front(DefaultGroupOf, std::cref(train), std::cref(*model)))
          .status());

  const ParameterCounts counts = CountParameters(*model);
  const Schedule schedule(train, data.training_samples());
  const int ranks = job.resources().ranks();
  const int shards = train.shard_within_host() && host_ranks < ranks
                         ? std::gcd(ranks, host_ranks)
                         : ranks;
  int64_t checkpoint = CheckpointBytes(counts, train);
  for (const auto& [name, content] : assets) checkpoint += std::ssize(content);
  return Record{
      {"trainable_parameters", counts.trained},
      {"frozen_parameters", counts.frozen},
      {"blocks", model->Blocks().size()},
      {"training_samples", data.training_samples()},
      {"batch_size", train.batch_size()},
      {"micro_batch_size", train.micro_batch_size()},
      {"steps_per_epoch", 1 / schedule.Epoch(1)},
      {"steps", schedule.total_steps()},
      {"epochs", schedule.Epoch(schedule.total_steps())},
      {"ranks", ranks},
      {"shards", shards},
      {"sharding", NameOf(train.sharding())},
      {"memory", MemoryOf(*model, train, shards)},
      {"checkpoint_bytes", checkpoint},
      {"frozen_bytes", sizeof(float) * (counts.frozen + counts.buffers)},
      {"kept_checkpoints", job.checkpoint().keep()},
      {"warnings", source->warnings()}};
}

}  // namespace vla
