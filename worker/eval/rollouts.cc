// Closed-loop rollouts in the built-in simulator.
#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/base/random.h"
#include "worker/eval/suite.h"
#include "worker/serve/action_stream.h"
#include "worker/sim/cameras.h"
#include "worker/sim/recording.h"

namespace vla {
namespace {

// Episodes that advance together, and share their forward passes.
constexpr int kLockstep = 16;
constexpr int kVideoSize = 256;

struct Rollout {
  uint64_t seed;
  Tabletop scene;
  ActionStream stream;
  // Every state so far, if the episode is filmed.
  std::vector<Tabletop> film = {};
  int steps = 0;
  double reward = 0;
  // Predictions that gave no actions. The robot then stands still.
  int invalid_chunks = 0;
};

absl::Status CheckFit(const TrainedPolicy& policy) {
  for (const v1::Feature& feature : policy.robot().features()) {
    if (feature.has_text() || feature.has_target()) continue;
    const v1::Feature* offered =
        FindFeature(TabletopFeatures(), feature.name());
    if (offered == nullptr || offered->kind_case() != feature.kind_case() ||
        offered->vector().width() != feature.vector().width()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the policy's ", feature.name(),
          " is not the simulator's. A tabletop suite is for policies that are "
          "trained on what `vlactl simulate` records."));
    }
  }
  return absl::OkStatus();
}

Observation Sense(const Tabletop& scene) {
  const LeRobotWriter::Frame frame = Observe(scene);
  Observation observation = {{}, scene.Instruction()};
  for (const auto& [name, vector] : frame.vectors)
    observation.tensors[name] = at::tensor(vector);
  for (const auto& [name, rgb] : frame.pictures) {
    const v1::Feature::Camera& camera =
        FindFeature(TabletopFeatures(), name)->camera();
    observation.tensors[name] =
        at::tensor(rgb).view({camera.height(), camera.width(), 3});
  }
  return observation;
}

void Play(const TrainedPolicy& policy, int max_steps,
          std::vector<Rollout>& rollouts) {
  const auto over = [&](const Rollout* rollout) {
    return rollout->scene.succeeded() || rollout->steps == max_steps;
  };
  std::vector<Rollout*> playing(rollouts.size());
  std::ranges::transform(rollouts, playing.begin(),
                         [](Rollout& rollout) { return &rollout; });
  for (; !playing.empty(); std::erase_if(playing, over)) {
    std::vector<Observation> observations;
    std::vector<uint64_t> seeds;
    for (const Rollout* rollout : playing) {
      observations.push_back(Sense(rollout->scene));
      seeds.push_back(
          DeriveSeed("prediction",
                     {rollout->seed, static_cast<uint64_t>(rollout->steps)}));
    }
    const at::Tensor chunks = policy.Predict(observations, seeds);
    for (int64_t i = 0; i < std::ssize(playing); ++i) {
      Rollout& rollout = *playing[i];
      rollout.invalid_chunks += chunks[i].isnan().any().item<int>();
      const at::Tensor actions = rollout.stream.Next(chunks[i]);
      for (int64_t step = 0; step < actions.size(0) && !over(&rollout);
           ++step, ++rollout.steps) {
        const auto action = actions.accessor<float, 2>()[step];
        rollout.reward +=
            rollout.scene.Step({action[0], action[1], action[2], action[3]});
        if (!rollout.film.empty()) rollout.film.push_back(rollout.scene);
      }
    }
  }
}

// Both cameras, side by side.
absl::Status WriteVideo(std::vector<Tabletop> film, const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(
      VideoWriter video,
      VideoWriter::Create(path, {kVideoSize, 2 * kVideoSize, Tabletop::kFps,
                                 /*frames_per_key_frame=*/Tabletop::kFps}));
  film.resize(film.size() + Tabletop::kFps / 2, film.back());
  const auto pixels = [](const Canvas& canvas) {
    return at::tensor(canvas.Rgb()).view({kVideoSize, -1});
  };
  for (const Tabletop& scene : film) {
    Canvas fixed = Photograph(scene, TabletopCamera::kFixed, kVideoSize);
    fixed.DrawText(scene.Instruction(), {8, kVideoSize - 6}, {1, 1, 1});
    const at::Tensor frame =
        at::cat({pixels(fixed),
                 pixels(Photograph(scene, TabletopCamera::kWrist, kVideoSize))},
                1);
    VLA_RETURN_IF_ERROR(
        video.Add({frame.const_data_ptr<uint8_t>(), frame.nbytes()}));
  }
  return video.Finish();
}

}  // namespace

absl::StatusOr<v1::EvaluationResult> RunRollouts(const EvaluationTask& task) {
  VLA_ASSIGN_OR_RETURN(const TrainedPolicy policy, LoadPolicy(task));
  VLA_RETURN_IF_ERROR(CheckFit(policy));
  const v1::TabletopSuite& settings = task.suite.tabletop();
  v1::EvaluationResult result;
  auto& values = *result.mutable_values();
  for (int first = 0; first < settings.episodes(); first += kLockstep) {
    std::vector<Rollout> rollouts;
    for (int episode = first;
         episode < std::min(first + kLockstep, settings.episodes());
         ++episode) {
      const uint64_t seed =
          DeriveSeed("rollout", {static_cast<uint64_t>(settings.seed()),
                                 static_cast<uint64_t>(episode)});
      rollouts.push_back({seed, Tabletop(settings.blocks(), seed),
                          ActionStream(policy.model().execution())});
      if (episode < settings.videos())
        rollouts.back().film = {rollouts.back().scene};
    }
    Play(policy, settings.max_steps(), rollouts);
    for (const Rollout& rollout : rollouts) {
      const bool succeeded = rollout.scene.succeeded();
      values["success_rate"] += succeeded ? 1 : 0;
      values["reward"] += rollout.reward;
      if (rollout.invalid_chunks > 0)
        values["invalid_chunks"] += rollout.invalid_chunks;
      values["episode_length"] += rollout.steps;
      if (rollout.film.empty()) continue;
      result.add_media(absl::StrFormat("episode-%03d-%s.mp4",
                                       result.media_size(),
                                       succeeded ? "success" : "failure"));
      VLA_RETURN_IF_ERROR(
          WriteVideo(rollout.film, task.folder / *result.media().rbegin()));
    }
  }
  for (auto& [name, sum] : values) sum /= settings.episodes();
  values["episodes"] = settings.episodes();
  AddSuccessInterval(result);
  return result;
}

}  // namespace vla
