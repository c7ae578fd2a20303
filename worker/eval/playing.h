// A policy in closed loop with the built-in simulator.
#ifndef VLA_WORKER_EVAL_PLAYING_H_
#define VLA_WORKER_EVAL_PLAYING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "worker/eval/suite.h"

namespace vla {

struct Game {
  int rollouts;
  int blocks;
  // One after the other, until one is not carried out within `max_steps`.
  int instructions;
  int max_steps;
  // How many of the first rollouts are filmed.
  int videos;
  uint64_t seed;
};

struct Rollout {
  // Those that it got to. It carried out the first `solved`.
  std::vector<std::string> instructions = {};
  int solved = 0;
  int steps = 0;
  double reward = 0;
  // Predictions that gave no actions. The robot then stands still.
  int invalid_chunks = 0;
};

// Writes the videos into the task's folder, with the names that `name_video`
// gives to a rollout and its number, and lists them in `result`.
absl::StatusOr<std::vector<Rollout>> Play(
    const EvaluationTask& task, const Game& game,
    absl::FunctionRef<std::string(const Rollout&, int)> name_video,
    v1::EvaluationResult& result);

}  // namespace vla

#endif  // VLA_WORKER_EVAL_PLAYING_H_
