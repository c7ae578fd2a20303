#include <cstdlib>
#include <fstream>

#include "absl/strings/str_format.h"
#include "common/job/suites.h"
#include "worker/eval/gpu_room.h"
#include "worker/eval/suite.h"
#include "worker/rank/commands.h"
#include "worker/rank/local_job.h"
#include "worker/rank/rank_cache.h"
#include "worker/train/device.h"

namespace vla {

absl::Status Evaluate(WorkerChannel& channel) {
  const v1::Assignment& assignment = channel.orders().assignment();
  const v1::Assignment::Evaluation& evaluation = assignment.evaluation();
  v1::Job job = assignment.job();
  // When memory runs out, the kernel should take us and not training.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  std::string gpu;
  if (job.resources().device() == v1::Resources::CUDA)
    gpu = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!gpu.empty() && evaluation.shared() &&
      !GpuHasRoom(gpu, evaluation.checkpoint().bytes())) {
    channel.Log("the GPU has no room beside training");
    job.mutable_resources()->set_device(v1::Resources::CPU);
  }
  VLA_ASSIGN_OR_RETURN(const at::Device device,
                       SetUpDevice(job, channel.orders().gpu_index()));
  channel.Log(
      absl::StrFormat("%s of step %d on %s, process %d", evaluation.suite(),
                      evaluation.checkpoint().step(), device.str(), getpid()));

  VLA_ASSIGN_OR_RETURN(const v1::Suite* suite,
                       FindSuite(job, evaluation.suite()));
  LocalJob paths = {job, job};
  if (suite->has_validation() || suite->has_rooms()) {
    VLA_ASSIGN_OR_RETURN(
        paths, Localize(job, Needed::kData, assignment.checkpoint_dir(),
                        [&](const std::string& line) { channel.Log(line); }));
  }
  VLA_ASSIGN_OR_RETURN(
      const Checkpoint checkpoint,
      Checkpoint::Open(evaluation.checkpoint().path(), suite->weights()));
  if (checkpoint.averaged()) channel.Log("the weights are the moving average");
  VLA_RETURN_IF_ERROR(MakeFolders(evaluation.folder()));
  const std::unique_ptr<ContentCache> cache = OpenHostCache(channel);
  VLA_ASSIGN_OR_RETURN(
      const v1::EvaluationResult result,
      RunSuite({checkpoint, device, paths.local, *suite, assignment.job_id(),
                evaluation.folder(), gpu,
                [&](const std::string& text) { channel.OnWarning(text); },
                [&](const std::string& line) { channel.Log(line); },
                cache.get()}));
  if (const std::string hits = cache ? cache->TakeSummary() : ""; !hits.empty())
    channel.Log(hits);
  channel.ReportResult(result);
  return absl::OkStatus();
}

}  // namespace vla
