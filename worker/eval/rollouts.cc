// Single instructions in the built-in simulator.
#include "absl/strings/str_format.h"
#include "worker/eval/playing.h"

namespace vla {

absl::StatusOr<v1::EvaluationResult> RunRollouts(const EvaluationTask& task) {
  const v1::TabletopSuite& settings = task.suite.tabletop();
  const Game game = {.rollouts = settings.episodes(),
                     .blocks = settings.blocks(),
                     .instructions = 1,
                     .max_steps = settings.max_steps(),
                     .videos = settings.videos(),
                     .seed = static_cast<uint64_t>(settings.seed())};
  const auto name_video = [](const Rollout& rollout, int number) {
    return absl::StrFormat("episode-%03d-%s.mp4", number,
                           rollout.solved > 0 ? "success" : "failure");
  };
  v1::EvaluationResult result;
  VLA_ASSIGN_OR_RETURN(const std::vector<Rollout> rollouts,
                       Play(task, game, name_video, result));
  auto& values = *result.mutable_values();
  for (const Rollout& rollout : rollouts) {
    values["success_rate"] += rollout.solved;
    values["reward"] += rollout.reward;
    values["episode_length"] += rollout.steps;
    if (rollout.invalid_chunks > 0)
      values["invalid_chunks"] += rollout.invalid_chunks;
  }
  for (auto& [name, sum] : values) sum /= settings.episodes();
  values["episodes"] = settings.episodes();
  AddSuccessInterval(result);
  return result;
}

}  // namespace vla
