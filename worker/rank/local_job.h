// Gives a rank local copies of what its job names on the Hub.
#ifndef VLA_WORKER_RANK_LOCAL_JOB_H_
#define VLA_WORKER_RANK_LOCAL_JOB_H_

#include "proto/job.pb.h"
#include "worker/collective/collective.h"
#include "worker/hub/hub.h"
#include "worker/rank/worker_channel.h"

namespace vla {

bool UsesHub(v1::Job job);
// Without the weights, tokenizers and configurations that it names there.
v1::Job WithoutHubModels(v1::Job job);

struct LocalJob {
  // Its hf:// paths name commits. For manifests.
  v1::Job pinned;
  v1::Job local;
};

// Only a run that starts from its beginning reads more than the data sets.
enum class Needed : uint8_t { kData, kAllButWeights, kEverything };

// What is not needed stays as in `pinned`.
absl::StatusOr<LocalJob> Localize(const v1::Job& job, Needed needed,
                                  const fs::path& job_folder,
                                  const Hub::Reporter& report);

// Collective. However long any rank's download takes, no rank looks hung.
absl::StatusOr<LocalJob> LocalizeOnRanks(WorkerChannel& channel,
                                         const Collective& ranks);

// All of the data set at an hf:// path, with progress on standard error.
absl::StatusOr<fs::path> DownloadDataset(const std::string& text);

}  // namespace vla

#endif  // VLA_WORKER_RANK_LOCAL_JOB_H_
