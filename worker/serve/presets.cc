#include "worker/serve/presets.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace vla {
namespace {

// Something that a client sends.
struct Sent {
  // Several are joined.
  std::vector<std::string> keys;
  // What data sets and released policies call it, as ShortName() gives that.
  std::vector<std::string> names;
  // 0 for a picture.
  int width = 0;
};

struct Preset {
  std::string_view name;
  std::vector<Sent> sent;
  bool sends_prompt;
  int action_width;
  // The actions that it takes from a reply, unless its `steps_setting` is
  // changed. With no such setting it demands exactly that many.
  int steps;
  std::string_view steps_setting;
};

std::vector<Preset> Presets() {
  return {
      {.name = "libero",
       .sent = {{{"observation/image"},
                 {"image", "agentview_image", "base_0_rgb"}},
                {{"observation/wrist_image"},
                 {"wrist_image", "image2", "wrist", "left_wrist_0_rgb"}},
                {{"observation/state"}, {"state"}, 8}},
       .sends_prompt = true,
       .action_width = 7,
       .steps = 5,
       .steps_setting = "replan_steps"},
      {.name = "droid",
       .sent = {{{"observation/exterior_image_1_left"},
                 {"exterior_image_1_left", "exterior_1_left", "base_0_rgb"}},
                {{"observation/wrist_image_left"},
                 {"wrist_image_left", "wrist_left", "wrist",
                  "left_wrist_0_rgb"}},
                {{"observation/joint_position", "observation/gripper_position"},
                 {"state"},
                 8},
                {{"observation/joint_position"},
                 {"joint_position", "state.joint_position"},
                 7},
                {{"observation/gripper_position"},
                 {"gripper_position", "state.gripper_position"},
                 1}},
       .sends_prompt = true,
       .action_width = 8,
       .steps = 10,
       .steps_setting = ""},
      {.name = "aloha",
       .sent = {{{"images/cam_high"}, {"cam_high", "top", "base_0_rgb"}},
                {{"images/cam_low"}, {"cam_low"}},
                {{"images/cam_left_wrist"},
                 {"cam_left_wrist", "left_wrist", "left_wrist_0_rgb"}},
                {{"images/cam_right_wrist"},
                 {"cam_right_wrist", "right_wrist", "right_wrist_0_rgb"}},
                {{"state"}, {"state"}, 14}},
       .sends_prompt = false,
       .action_width = 14,
       // The real robot's. The simulator's takes 10.
       .steps = 25,
       .steps_setting = "action_horizon"}};
}

absl::StatusOr<std::vector<std::string>> KeysFor(const v1::Feature& input,
                                                 const Preset& preset) {
  std::vector<std::string> others;
  for (const Sent& sent : preset.sent) {
    if (input.has_camera() != (sent.width == 0)) continue;
    others.push_back(absl::StrJoin(sent.keys, "+"));
    if (std::ranges::count(sent.names, ShortName(input.name())) == 0) continue;
    if (input.vector().width() == sent.width) return sent.keys;
    return absl::InvalidArgumentError(absl::StrCat(
        "the client sends ", Counted(sent.width, "number"), " as ",
        others.back(), ", but the policy's ", input.name(), " has ",
        input.vector().width(), "; serve a policy for that robot"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the policy reads ", input.name(),
      ", which goes by none of the client's "
      "usual names. Add --map ",
      input.name(), "=KEY, with one of ", absl::StrJoin(others, ", ")));
}

absl::Status FitInputs(const Preset& preset, const TrainedPolicy& policy,
                       ObservationReader::Options& reading) {
  for (const v1::Feature& input : policy.inputs()) {
    if (reading.map.contains(input.name())) continue;
    if (!input.has_text()) {
      VLA_ASSIGN_OR_RETURN(reading.map[input.name()], KeysFor(input, preset));
    } else if (!preset.sends_prompt && !reading.prompt) {
      return absl::InvalidArgumentError(
          "the policy reads an instruction, and the client sends none; give "
          "one with --prompt");
    }
  }
  reading.letterboxed = true;
  return absl::OkStatus();
}

absl::Status FitActions(const Preset& preset, const TrainedPolicy& policy,
                        ClientFit& fit) {
  if (policy.action().width() != preset.action_width) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the client's actions have ", preset.action_width,
        " numbers, but the policy's have ", policy.action().width(),
        "; serve a policy for that robot"));
  }
  const int steps = fit.steps;
  if (preset.steps_setting.empty()) fit.steps = preset.steps;
  if (steps >= preset.steps) return absl::OkStatus();
  if (preset.steps_setting.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the client demands ", preset.steps,
        " actions in a reply, but the "
        "policy gives ",
        steps, "; train it with an n_action_steps of at least ", preset.steps));
  }
  fit.warnings.push_back(absl::StrCat(
      "a reply has only ", Counted(steps, "action"), ", so the client's ",
      preset.steps_setting, " must be at most that"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ClientFit> FitToPreset(std::string_view name,
                                      const TrainedPolicy& policy,
                                      ClientFit fit) {
  const std::vector<Preset> presets = Presets();
  const auto preset = std::ranges::find(presets, name, &Preset::name);
  if (preset == presets.end())
    return absl::InvalidArgumentError("there is no such preset");
  VLA_RETURN_IF_ERROR(FitActions(*preset, policy, fit));
  VLA_RETURN_IF_ERROR(FitInputs(*preset, policy, fit.reading));
  return fit;
}

}  // namespace vla
