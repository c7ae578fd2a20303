// Jobs that start from the checkpoints of others.
#include <algorithm>
#include <filesystem>

#include "common/base/status.h"
#include "common/job/pretrained.h"
#include "server/core/coordinator.h"

namespace vla {

absl::StatusOr<Origins> Coordinator::FindOrigins(const v1::Job& job,
                                                 const Origins& earlier) const {
  Origins origins;
  for (int i = 0; i < job.pretrained_size(); ++i) {
    const v1::Pretrained& entry = job.pretrained(i);
    v1::JobRecord::Origin origin;
    origin.set_reference(entry.has_job() ? entry.job() : entry.path());
    if (const auto pinned = std::ranges::find(
            earlier, origin.reference(), &v1::JobRecord::Origin::reference);
        pinned != earlier.end()) {
      origin = *pinned;
    } else if (entry.has_job()) {
      const std::string key = absl::StrCat("pretrained.", i, ".job");
      const JobReference reference(entry.job());
      VLA_ASSIGN_OR_RETURN(const JobMachine* source,
                           WithContext(FindJob(reference.job), key));
      origin.set_job_id(source->id());
      VLA_ASSIGN_OR_RETURN(
          *origin.mutable_checkpoint(),
          WithContext(source->shelf().Choose(reference.checkpoint), key));
    } else {
      for (const auto& part : std::filesystem::path(entry.path())) {
        const auto source = jobs_by_id_.find(part.string());
        if (source == jobs_by_id_.end()) continue;
        for (const auto& checkpoint : source->second.job->shelf().all()) {
          if (!(entry.path() + "/").starts_with(checkpoint.path() + "/"))
            continue;
          origin.set_job_id(source->first);
          *origin.mutable_checkpoint() = checkpoint;
        }
      }
    }
    if (origin.has_checkpoint()) *origins.Add() = origin;
  }
  return origins;
}

void Coordinator::HoldOrigins(const JobMachine& job) {
  std::vector<std::pair<std::string, int64_t>> needed;
  for (const v1::JobRecord::Origin& origin : job.record().origins()) {
    if (job.NeedsOrigins())
      needed.emplace_back(origin.job_id(), origin.checkpoint().step());
  }
  auto& held = jobs_by_id_.at(job.id()).held;
  if (needed == held) return;
  for (const auto& [id, step] : std::exchange(held, needed)) {
    if (const auto source = jobs_by_id_.find(id); source != jobs_by_id_.end())
      source->second.job->shelf().Release(step);
  }
  for (const auto& [id, step] : held) {
    if (const auto source = jobs_by_id_.find(id); source != jobs_by_id_.end())
      source->second.job->shelf().Hold(step);
  }
}

absl::Status Coordinator::CheckNobodyStartsFrom(const JobMachine& job) const {
  for (const JobMachine& other : jobs()) {
    for (const v1::JobRecord::Origin& origin : other.record().origins()) {
      if (origin.job_id() != job.id() || !other.NeedsOrigins()) continue;
      return absl::FailedPreconditionError(absl::StrCat(
          "job ", other.id(), " starts from step ", origin.checkpoint().step(),
          " of this one; let it save a checkpoint, or remove that job first"));
    }
  }
  return absl::OkStatus();
}

}  // namespace vla
