#include "worker/eval/playing.h"

#include <algorithm>
#include <utility>

#include "common/base/random.h"
#include "worker/serve/action_stream.h"
#include "worker/sim/cameras.h"
#include "worker/sim/recording.h"

namespace vla {
namespace {

// Rollouts that advance together, and share their forward passes.
constexpr int kLockstep = 16;
constexpr int kVideoSize = 256;

absl::Status CheckFit(const TrainedPolicy& policy) {
  if (!FindFeature(policy.robot(), kAction))
    return absl::FailedPreconditionError(
        "this suite needs a model that predicts actions");
  for (const v1::Feature& feature : policy.robot().features()) {
    if (feature.has_text() || feature.has_target()) continue;
    const v1::Feature* offered =
        FindFeature(TabletopFeatures(), feature.name());
    if (offered == nullptr || offered->kind_case() != feature.kind_case() ||
        offered->vector().width() != feature.vector().width()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the policy's ", feature.name(),
          " is not the simulator's. This suite is for policies that are "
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

// One rollout, while it goes on.
class Player {
 public:
  Player(const TrainedPolicy& policy, const Game& game, int number)
      : policy_(policy),
        game_(game),
        seed_(
            DeriveSeed("rollout", {game.seed, static_cast<uint64_t>(number)})),
        scene_(game.blocks, seed_),
        stream_(policy.model().execution()) {
    rollout_.instructions = {scene_.Instruction()};
    if (number < game.videos) film_ = {scene_};
  }

  bool over() const { return scene_.succeeded() || spent_ == game_.max_steps; }
  uint64_t PredictionSeed() const {
    return DeriveSeed("prediction",
                      {seed_, static_cast<uint64_t>(rollout_.steps)});
  }

  const History& Look() {
    policy_.Remember(Sense(scene_), history_);
    return history_;
  }

  void Act(const at::Tensor& chunk) {
    rollout_.invalid_chunks += chunk.isnan().any().item<int>();
    const at::Tensor actions = stream_.Next(chunk);
    for (int64_t step = 0; step < actions.size(0) && !over(); ++step) {
      const auto action = actions.accessor<float, 2>()[step];
      rollout_.reward +=
          scene_.Step({action[0], action[1], action[2], action[3]});
      ++rollout_.steps;
      ++spent_;
      if (!film_.empty()) film_.push_back(scene_);
    }
    if (!scene_.succeeded() || ++rollout_.solved == game_.instructions) return;
    scene_.Continue(DeriveSeed(
        "instruction", {seed_, static_cast<uint64_t>(rollout_.solved)}));
    rollout_.instructions.push_back(scene_.Instruction());
    spent_ = 0;
    history_.clear();
    stream_ = ActionStream(policy_.model().execution());
  }

  const Rollout& rollout() const { return rollout_; }
  // Every state so far, if it is filmed.
  const std::vector<Tabletop>& film() const { return film_; }

 private:
  const TrainedPolicy& policy_;
  const Game& game_;
  uint64_t seed_;
  Tabletop scene_;
  ActionStream stream_;
  History history_;
  std::vector<Tabletop> film_;
  Rollout rollout_;
  // On the present instruction.
  int spent_ = 0;
};

void PlayTogether(const TrainedPolicy& policy, std::vector<Player>& players) {
  std::vector<Player*> playing(players.size());
  std::ranges::transform(players, playing.begin(),
                         [](Player& player) { return &player; });
  for (; !playing.empty(); std::erase_if(playing, std::mem_fn(&Player::over))) {
    std::vector<History> histories;
    std::vector<uint64_t> seeds;
    for (Player* player : playing) {
      histories.push_back(player->Look());
      seeds.push_back(player->PredictionSeed());
    }
    const at::Tensor chunks = policy.Predict(histories, seeds);
    for (int64_t i = 0; i < std::ssize(playing); ++i)
      playing[i]->Act(chunks[i]);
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

absl::StatusOr<std::vector<Rollout>> Play(
    const EvaluationTask& task, const Game& game,
    absl::FunctionRef<std::string(const Rollout&, int)> name_video,
    v1::EvaluationResult& result) {
  VLA_ASSIGN_OR_RETURN(const TrainedPolicy policy, LoadPolicy(task));
  VLA_RETURN_IF_ERROR(CheckFit(policy));
  std::vector<Rollout> rollouts;
  for (int first = 0; first < game.rollouts; first += kLockstep) {
    std::vector<Player> players;
    for (int i = first; i < std::min(first + kLockstep, game.rollouts); ++i)
      players.emplace_back(policy, game, i);
    PlayTogether(policy, players);
    for (const Player& player : players) {
      rollouts.push_back(player.rollout());
      if (player.film().empty()) continue;
      result.add_media(name_video(player.rollout(), result.media_size()));
      VLA_RETURN_IF_ERROR(
          WriteVideo(player.film(), task.folder / *result.media().rbegin()));
    }
  }
  return rollouts;
}

}  // namespace vla
