// Chains of instructions in the built-in simulator, with CALVIN's scores.
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "worker/eval/playing.h"

namespace vla {

absl::StatusOr<v1::EvaluationResult> RunChains(const EvaluationTask& task) {
  const v1::ChainSuite& settings = task.suite.chains();
  const Game game = {.rollouts = settings.num_sequences(),
                     .blocks = settings.blocks(),
                     .instructions = 5,
                     .max_steps = settings.ep_len(),
                     .videos = settings.videos(),
                     .seed = static_cast<uint64_t>(settings.seed())};
  const auto name_video = [](const Rollout& rollout, int number) {
    return absl::StrFormat("chain-%03d-solved-%d.mp4", number, rollout.solved);
  };
  v1::EvaluationResult result;
  VLA_ASSIGN_OR_RETURN(const std::vector<Rollout> rollouts,
                       Play(task, game, name_video, result));
  auto& values = *result.mutable_values();
  for (const Rollout& rollout : rollouts) {
    values["avg_seq_len"] += rollout.solved;
    for (int length = 1; length <= game.instructions; ++length)
      values[absl::StrCat("chain_sr/", length)] += rollout.solved >= length;
    if (rollout.invalid_chunks > 0)
      values["invalid_chunks"] += rollout.invalid_chunks;
  }
  for (auto& [name, sum] : values) sum /= game.rollouts;
  for (const Rollout& rollout : rollouts) {
    for (int i = 0; const std::string& instruction : rollout.instructions) {
      const std::string name =
          "task_info/" + absl::StrReplaceAll(instruction, {{" ", "_"}});
      values[name + "/success"] += i++ < rollout.solved;
      values[name + "/total"] += 1;
    }
  }
  const double first = values.at("chain_sr/1");
  values["success_rate"] = first;
  values["episodes"] = game.rollouts;
  AddSuccessInterval(result);
  return result;
}

}  // namespace vla
