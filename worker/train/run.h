#ifndef VLA_WORKER_TRAIN_RUN_H_
#define VLA_WORKER_TRAIN_RUN_H_

#include <string>
#include <vector>

#include "worker/collective/collective.h"
#include "worker/models/sample_source.h"
#include "worker/train/checkpoint_writer.h"
#include "worker/train/supervisor.h"

namespace vla {

class ContentCache;

// One rank's part in one attempt at a job.
struct Run {
  // Resolved.
  const v1::Job& job;
  const SampleSource& data;
  const Collective& ranks;
  Supervisor& supervisor;
  CheckpointWriter::Destination destination;
  // Checkpoint folders, newest first. None starts the job from its beginning.
  std::vector<fs::path> resume_from = {};
  // How many steps the host may get ahead of the results that it has read.
  int result_lag = ranks.device().is_cpu() ? 0 : 1;
  // Of the earlier attempts.
  double past_seconds = 0;
  int past_failures = 0;
  // For manifests and events: it has hf:// where `job` has the local copy.
  const v1::Job* stored_job = &job;
  // The same for the ranks of one host.
  std::string host = {};
  // The host's, if it has one.
  const ContentCache* cache = nullptr;
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_RUN_H_
