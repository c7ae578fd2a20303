#include "worker/models/gr1/batcher.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "worker/models/gr1/gripper.h"
#include "worker/text/unicode.h"

namespace vla::gr1 {
namespace {

// Of `vectors`, [n, steps, width]: whether the last element is nearer to the
// second of each sample's `levels`.
at::Tensor IsHigh(const at::Tensor& vectors, const at::Tensor& levels) {
  return vectors.select(2, -1) > levels.mean(1, /*keepdim=*/true);
}

}  // namespace

Batcher::Batcher(const Settings& settings, Tokenizer tokenizer,
                 const v1::DataProfile& data)
    : settings_(settings),
      tokenizer_(std::move(tokenizer)),
      state_levels_(GripperLevels(data, kState)),
      action_levels_(GripperLevels(data, kAction)) {}

Batch Batcher::Make(const Samples& samples) const {
  Batch batch = {
      {kValid, ValidSteps(samples)},
      {kLevels, action_levels_.index_select(0, at::tensor(samples.datasets))}};
  AddInstructions(samples, batch);
  if (samples.tensors.contains(kState)) AddState(samples, batch);
  for (int i = 0; i < settings_.cameras_size(); ++i)
    AddCamera(samples, i, batch);
  if (samples.tensors.contains(kAction)) AddTargets(samples, batch);
  return batch;
}

// What a data set lacks has no padding, so any window's counts.
at::Tensor Batcher::ValidSteps(const Samples& samples) const {
  std::vector<at::Tensor> paddings;
  if (samples.tensors.contains(kState))
    paddings.push_back(samples.tensors.at(PaddingKey(kState)));
  for (const std::string& camera : settings_.cameras())
    paddings.push_back(samples.tensors.at(PaddingKey(camera)));
  return ~at::stack(paddings).any(0);
}

void Batcher::AddInstructions(const Samples& samples, Batch& batch) const {
  constexpr size_t kMaxBytes = 16 << 10;
  std::vector<int64_t> ids;
  std::vector<int64_t> ends;
  for (size_t i = 0; i < samples.datasets.size(); ++i) {
    const std::string task = samples.tasks.empty() ? "" : samples.tasks[i];
    auto words = tokenizer_.Encode(text::RepairUtf8(task.substr(0, kMaxBytes)));
    TORCH_CHECK(words.ok(), words.status().message());
    words->resize(
        std::min<size_t>(words->size(), settings_.text().context_length() - 2));
    ids.push_back(*tokenizer_.IdOf(kStartOfText));
    ids.insert(ids.end(), words->begin(), words->end());
    ids.push_back(*tokenizer_.IdOf(kEndOfText));
    ends.push_back(std::ssize(*words) + 1);
  }
  batch[kEnds] = at::tensor(ends);
  const at::Tensor used =
      at::arange(std::ranges::max(ends) + 1) <= batch[kEnds].unsqueeze(1);
  batch[kIds] =
      at::zeros_like(used, at::kLong).masked_scatter_(used, at::tensor(ids));
}

void Batcher::AddState(const Samples& samples, Batch& batch) const {
  const at::Tensor& state = samples.tensors.at(kState);
  batch[kArmState] = state;
  if (!settings_.binary_gripper_state()) return;
  batch[kArmState] = state.slice(2, 0, -1).contiguous();
  const at::Tensor high = IsHigh(
      state, state_levels_.index_select(0, at::tensor(samples.datasets)));
  const at::Tensor absent =
      samples.tensors.at(AbsentKey(kState)).select(1, -1).view({-1, 1, 1});
  batch[kGripperState] = (at::stack({~high, high}, 2) & ~absent).to(at::kFloat);
}

void Batcher::AddCamera(const Samples& samples, int camera,
                        Batch& batch) const {
  const std::string& name = settings_.cameras(camera);
  const auto add = [&](const char* key, const at::Tensor& tensor) {
    return batch[CameraKey(key, camera)] = tensor;
  };
  const at::Tensor seen =
      add(kSeen,
          batch.at(kValid) & ~samples.tensors.at(AbsentKey(name)).unsqueeze(1));
  const at::Tensor slots =
      add(kPictureSlots, seen.flatten().nonzero().squeeze(1));
  add(kPictures, samples.tensors.at(name).flatten(0, 1).index_select(0, slots));
  if (!samples.tensors.contains(kAction) || !PredictsFrames(settings_)) return;
  const int64_t skip = settings_.skip_frame();
  const at::Tensor numbers = (seen.flatten().cumsum(0) - 1).view_as(seen);
  const at::Tensor pairs =
      add(kPairSlots, seen.slice(1, skip).flatten().nonzero().squeeze(1));
  add(kPairPictures, numbers.slice(1, skip).flatten().index_select(0, pairs));
}

void Batcher::AddTargets(const Samples& samples, Batch& batch) const {
  at::Tensor actions = samples.tensors.at(kAction);
  if (settings_.binary_gripper()) {
    actions = at::cat({actions.slice(2, 0, -1),
                       IsHigh(actions, batch.at(kLevels)).unsqueeze(2)},
                      2);
  }
  const auto by_step = [&](const at::Tensor& x) {
    return x.unfold(1, settings_.chunk_size(), 1).transpose(2, 3).contiguous();
  };
  batch[kTargets] = by_step(actions);
  batch[kKnown] = by_step(~UnknownActions(samples.tensors)) &
                  batch.at(kValid).unsqueeze(2).unsqueeze(3);
}

}  // namespace vla::gr1
