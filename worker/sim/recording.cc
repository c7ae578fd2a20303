#include "worker/sim/recording.h"

#include <optional>
#include <string>
#include <utility>

#include "common/base/random.h"
#include "worker/models/needs.h"
#include "worker/sim/cameras.h"
#include "worker/sim/expert.h"

namespace vla {
namespace {

constexpr int kPictureSize = 96;
constexpr std::array kCameras = {
    std::pair("observation.images.fixed", TabletopCamera::kFixed),
    std::pair("observation.images.wrist", TabletopCamera::kWrist)};

// The arm is pushed about, and the recorded action is the one that the expert
// meant. So the data shows how to get back on course, as a policy must.
constexpr double kShove = 0.3;
// The share of grasps that are tried too early, to show how to try again.
constexpr double kFumbles = 0.08;
// The share of episodes in which the arm is first taken to a wrong block.
// Otherwise where it is gives the named block away in all but the first few
// frames, and a policy learns to ignore the instruction.
constexpr double kDetours = 0.75;

// Without them, letting go is too rare in the data to be learnt.
constexpr int kFramesAfterSuccess = 3;

Tabletop::Action Disturb(Tabletop::Action action, const Tabletop& scene,
                         RandomStream& random) {
  for (int axis = 0; axis < 3; ++axis)
    action[axis] += static_cast<float>(kShove * random.Normal());
  if (!scene.gripping() && scene.gripper().z < Tabletop::kBlockSize &&
      random.Uniform() < kFumbles)
    action[3] = 1;
  return action;
}

std::optional<size_t> DrawDetour(const Tabletop& scene, RandomStream& random) {
  const size_t blocks = scene.blocks().size();
  if (blocks == 1 || random.Uniform() >= kDetours) return std::nullopt;
  return (scene.named() + 1 + random.Next() % (blocks - 1)) % blocks;
}

// What the arm really does. A detour ends where it would grip.
Tabletop::Action CarryOut(const Tabletop::Action& meant, const Tabletop& scene,
                          std::optional<size_t>& detour, RandomStream& random) {
  if (detour && ExpertAction(scene, *detour)[3] > 0.5) detour.reset();
  if (!detour) return Disturb(meant, scene, random);
  Tabletop::Action action =
      Disturb(ExpertAction(scene, *detour), scene, random);
  action[3] = 0;
  return action;
}

v1::DatasetProfile DescribeFeatures() {
  v1::DatasetProfile profile;
  profile.set_fps(Tabletop::kFps);
  for (const auto& [name, camera] : kCameras) {
    v1::Feature& feature = *profile.add_features();
    feature.set_name(name);
    feature.mutable_camera()->set_height(kPictureSize);
    feature.mutable_camera()->set_width(kPictureSize);
  }
  const auto add_vector = [&](const char* name,
                              std::array<const char*, 4> elements) {
    v1::Feature& feature = *profile.add_features();
    feature.set_name(name);
    feature.mutable_vector()->set_width(elements.size());
    for (const char* element : elements)
      feature.mutable_vector()->add_names(element);
  };
  add_vector(kState, {"x", "y", "z", "finger_gap"});
  add_vector(kAction, {"vx", "vy", "vz", "grip"});
  return profile;
}

}  // namespace

const v1::DatasetProfile& TabletopFeatures() {
  static const auto* const features =
      new v1::DatasetProfile(DescribeFeatures());
  return *features;
}

LeRobotWriter::Frame Observe(const Tabletop& scene) {
  LeRobotWriter::Frame frame;
  const Tabletop::State state = scene.state();
  frame.vectors[kState].assign(state.begin(), state.end());
  for (const auto& [name, camera] : kCameras)
    frame.pictures[name] = Photograph(scene, camera, kPictureSize).Rgb();
  return frame;
}

absl::StatusOr<int64_t> RecordExpert(const RecordingSettings& settings,
                                     const fs::path& to) {
  int64_t frames = 0;
  VLA_RETURN_IF_ERROR(
      WriteFolderAtomically(to, [&](const fs::path& draft) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(
            LeRobotWriter writer,
            LeRobotWriter::Create(draft, "tabletop", TabletopFeatures()));
        for (uint64_t episode = 0; std::cmp_less(episode, settings.episodes);
             ++episode) {
          RandomStream random(
              DeriveSeed("recording", {settings.seed, episode}));
          Tabletop scene(settings.blocks, random.Next());
          std::optional<size_t> detour = DrawDetour(scene, random);
          writer.BeginEpisode(scene.Instruction());
          for (int left = kFramesAfterSuccess; left > 0; ++frames) {
            if (scene.succeeded()) --left;
            const Tabletop::Action action = ExpertAction(scene);
            LeRobotWriter::Frame frame = Observe(scene);
            frame.vectors[kAction].assign(action.begin(), action.end());
            VLA_RETURN_IF_ERROR(writer.Add(frame));
            scene.Step(CarryOut(action, scene, detour, random));
          }
        }
        return writer.Finish();
      }));
  return frames;
}

}  // namespace vla
