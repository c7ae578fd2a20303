#include <cstdlib>

#include "absl/strings/str_format.h"
#include "common/job/suites.h"
#include "worker/eval/gpu_room.h"
#include "worker/eval/suite.h"
#include "worker/rank/commands.h"
#include "worker/train/device.h"

namespace vla {

absl::Status Evaluate(WorkerChannel& channel) {
  const v1::Assignment& assignment = channel.orders().assignment();
  const v1::Assignment::Evaluation& evaluation = assignment.evaluation();
  v1::Job job = assignment.job();
  if (const char* gpu = std::getenv("CUDA_VISIBLE_DEVICES");
      gpu && job.resources().device() == v1::Resources::CUDA &&
      evaluation.shared() &&
      !GpuHasRoom(gpu, evaluation.checkpoint().bytes())) {
    channel.Log("the GPU has no room beside training");
    job.mutable_resources()->set_device(v1::Resources::CPU);
    setenv("CUDA_VISIBLE_DEVICES", "", /*replace=*/1);
  }
  VLA_ASSIGN_OR_RETURN(const at::Device device,
                       SetUpDevice(job, channel.orders().gpu_index()));
  channel.Log(
      absl::StrFormat("%s of step %d on %s, process %d", evaluation.suite(),
                      evaluation.checkpoint().step(), device.str(), getpid()));

  VLA_ASSIGN_OR_RETURN(const v1::Suite* suite,
                       FindSuite(job, evaluation.suite()));
  VLA_ASSIGN_OR_RETURN(const Checkpoint checkpoint,
                       Checkpoint::Open(evaluation.checkpoint().path(),
                                        Checkpoint::Use::kInference));
  VLA_ASSIGN_OR_RETURN(const TrainedPolicy policy,
                       TrainedPolicy::Load(checkpoint, device));
  // An earlier attempt's files must not pass for this one's.
  VLA_RETURN_IF_ERROR(RemoveAll(evaluation.folder()));
  VLA_RETURN_IF_ERROR(MakeFolders(evaluation.folder()));
  VLA_ASSIGN_OR_RETURN(
      const v1::EvaluationResult result,
      RunSuite({policy, *suite, assignment.job_id(), checkpoint.folder(),
                evaluation.folder(),
                [&](const std::string& text) { channel.OnWarning(text); }}));
  channel.ReportResult(result);
  return absl::OkStatus();
}

}  // namespace vla
