#include "worker/models/wall_x/batcher.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "worker/models/flow_matching.h"

namespace vla::wall_x {
namespace {

// 0.999 (1 - u), where u is from Beta(1.5, 1), whose distribution is u^1.5.
double DrawTime(RandomStream& random) {
  return 0.999 * (1 - std::pow(random.Uniform(), 1 / 1.5));
}

}  // namespace

ActionRows PresentRows(const at::Tensor& chunk, const at::Tensor& mask) {
  const auto values = chunk.accessor<float, 2>();
  const auto present = mask.accessor<bool, 1>();
  ActionRows rows;
  for (int64_t step = 0; step < values.size(0); ++step) {
    for (int64_t i = 0; i < values.size(1); ++i) {
      if (present[i]) rows.values.push_back(values[step][i]);
    }
  }
  rows.width = std::ssize(rows.values) / values.size(0);
  return rows;
}

Batcher::Batcher(const Config& config, const Vocabulary& vocabulary,
                 const v1::DataProfile& data)
    : config_(config),
      vocabulary_(vocabulary),
      chat_(vocabulary.chat),
      data_(data),
      assistant_role_(chat_.Encode(qwen::kAssistantRole)) {
  opening_.Append(chat_.ids().turn_start);
  opening_.Append(chat_.Encode(qwen::kDefaultSystemTurn));
  chat_.EndTurn(opening_);
  opening_.Append(chat_.ids().turn_start);
}

absl::Status Batcher::CheckRoom(std::span<const int> image_size) const {
  Observation observation;
  for (const Camera& camera : config_.cameras) {
    const auto& stored = FindFeature(data_, camera.feature)->camera();
    const nn::PictureSize size =
        config_.Fitter(camera.resolution)
            .FittedSize(image_size.empty()
                            ? nn::PictureSize{stored.height(), stored.width()}
                            : nn::PictureSize{image_size[0], image_size[1]});
    observation.pictures.push_back(
        at::empty({size.height, size.width, 3}, at::kMeta));
  }
  observation.state = StateText(at::ones({2 * WidthOf(config_.states)}));
  int64_t state_index = 0;
  const int64_t length = Prompt(observation, state_index).size();
  if (length < config_.settings.max_length()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "model.wall_x.max_length is ", config_.settings.max_length(),
      ", but a prompt takes ", length,
      " tokens without its instruction; raise it, or lower `resolution`"));
}

bool Batcher::HasStateToken() const {
  return !config_.settings.use_state_string_representation() &&
         !config_.states.empty();
}

std::string Batcher::StateText(const at::Tensor& masked_state) const {
  if (!config_.settings.use_state_string_representation()) return "";
  const auto values = masked_state.accessor<float, 1>();
  const int64_t width = values.size(0) / 2;
  const double bins = config_.settings.state_bins();
  std::vector<int> numbers;
  for (int64_t i = 0; i < width; ++i) {
    if (values[width + i] == 0) continue;
    const double bin = std::floor((values[i] + 1.0) / 2 * bins);
    numbers.push_back(
        static_cast<int>(std::fmin(std::fmax(bin, 0.0), bins - 1)));
  }
  return absl::StrJoin(numbers, " ");
}

qwen::Sequence Batcher::Prompt(const Observation& observation,
                               int64_t& state_index) const {
  // Each stretch between two special tokens is encoded whole, as upstream does.
  qwen::Sequence sequence = opening_;
  std::string text = kObservationWords;
  for (size_t i = 0; i < observation.pictures.size(); ++i) {
    if (!observation.pictures[i].defined()) continue;
    sequence.Append(chat_.Encode(std::exchange(text, "") +
                                 CameraWords(config_.cameras[i])));
    chat_.AppendPicture(observation.pictures[i], sequence);
  }
  qwen::Sequence closing;
  std::string request = kRequestWords;
  if (HasStateToken()) {
    closing.Append(vocabulary_.state_id);
    closing.Append(chat_.Encode("\n"));
  } else {
    request += observation.state + "\n";
  }
  chat_.EndTurn(closing);
  closing.Append(chat_.ids().turn_start);
  closing.Append(assistant_role_);

  text += kInstructionWords;
  const std::string task = " " + observation.task;
  std::vector<int64_t> words = chat_.Encode(text + task + request);
  const int64_t room =
      config_.settings.max_length() - sequence.size() - closing.size();
  if (std::ssize(words) > room) {
    // Only the instruction is cut.
    sequence.truncated = true;
    const std::vector<int64_t> before = chat_.Encode(text);
    const std::vector<int64_t> after = chat_.Encode(request);
    words = chat_.Encode(task);
    words.resize(std::clamp<int64_t>(
        room - std::ssize(before) - std::ssize(after), 0, std::ssize(words)));
    words.insert(words.begin(), before.begin(), before.end());
    words.insert(words.end(), after.begin(), after.end());
  }
  sequence.Append(words);
  state_index = sequence.size();
  sequence.Append(closing.ids);
  return sequence;
}

bool Batcher::AppendFastTokens(const ActionRows& chunk,
                               qwen::Sequence& sequence) const {
  const absl::StatusOr<FastTokens> tokens = vocabulary_.fast->Encode(chunk);
  TORCH_CHECK(tokens.ok(), "model.wall_x: ", tokens.status().message());
  for (const int64_t id : tokens->ids)
    sequence.Append(vocabulary_.first_fast_id + id, /*learnt=*/true);
  chat_.EndTurn(sequence, /*learnt=*/true);
  return tokens->clamped > 0;
}

Batch Batcher::RobotVectors(const Samples& samples,
                            const at::Tensor& robots) const {
  const TensorMap& tensors = samples.tensors;
  const auto of_robots = [&](const at::Tensor& x, const Layout& layout) {
    return Widen(x.index_select(0, robots), WidthOf(layout));
  };
  Batch batch = {
      {kRobots, robots},
      {kActionMask,
       of_robots(~tensors.at(AbsentKey(kAction)), config_.actions)},
      {kMaskedState,
       tensors.contains(kState)
           ? at::cat({of_robots(tensors.at(kState).squeeze(1), config_.states),
                      of_robots(~tensors.at(AbsentKey(kState)), config_.states)
                          .to(at::kFloat)},
                     1)
           : at::zeros({robots.size(0), 2 * WidthOf(config_.states)})}};
  if (tensors.contains(kAction)) {
    batch[kAction] = of_robots(HeldActions(tensors), config_.actions);
    batch[kKnown] = of_robots(~UnknownActions(tensors), config_.actions);
  }
  return batch;
}

void Batcher::DrawNoise(std::span<const uint64_t> seeds, Batch& batch) const {
  const auto robots = batch.at(kRobots).accessor<int64_t, 1>();
  const int64_t draws =
      batch.contains(kAction) ? config_.settings.noise_draws() : 1;
  std::vector<uint64_t> own(robots.size(0));
  for (int64_t i = 0; i < robots.size(0); ++i) own[i] = seeds[robots[i]];
  const FlowDraws drawn =
      DrawFlows(own, draws, config_.settings.action_horizon(),
                WidthOf(config_.actions), DrawTime);
  batch[kTimes] = drawn.times;
  batch[kNoise] = drawn.noise;
}

Batch Batcher::Arrange(const Samples& samples,
                       std::span<const uint64_t> seeds) const {
  const int64_t count = std::ssize(samples.datasets);
  std::vector<qwen::Sequence> sequences(count);
  std::vector<int64_t> robots;
  for (int64_t i = 0; i < count; ++i) {
    if (data_.datasets(static_cast<int>(samples.datasets[i])).conversations()) {
      sequences[i] = chat_.Write(samples.conversations[i],
                                 config_.Fitter(config_.settings.resolution()),
                                 config_.settings.max_length());
    } else {
      robots.push_back(i);
    }
  }
  Batch batch = RobotVectors(samples, at::tensor(robots));

  std::vector<Observation> observations(robots.size());
  for (const Camera& camera : config_.cameras) {
    const at::Tensor pictures =
        config_.Fitter(camera.resolution)
            .Fit(samples.tensors.at(camera.feature).squeeze(1));
    const auto absent =
        samples.tensors.at(AbsentKey(camera.feature)).accessor<bool, 1>();
    for (size_t i = 0; i < robots.size(); ++i) {
      observations[i].pictures.push_back(
          absent[robots[i]] ? at::Tensor() : pictures[robots[i]]);
    }
  }
  std::vector<int64_t> state_indices(robots.size());
  std::vector<int64_t> clamped(count);
  for (int64_t i = 0; i < std::ssize(robots); ++i) {
    if (!samples.tasks.empty()) observations[i].task = samples.tasks[robots[i]];
    observations[i].state = StateText(batch.at(kMaskedState)[i]);
    qwen::Sequence& sequence = sequences[robots[i]];
    sequence = Prompt(observations[i], state_indices[i]);
    if (config_.flow() || !batch.contains(kAction)) continue;
    clamped[robots[i]] = AppendFastTokens(
        PresentRows(batch.at(kAction)[i], batch.at(kActionMask)[i]), sequence);
  }

  batch.merge(qwen::Collate(sequences, chat_));
  batch[kStateSlots] = batch.at(kRobots) * batch.at(qwen::kIds).size(1) +
                       at::tensor(state_indices);
  if (config_.flow()) {
    DrawNoise(seeds, batch);
  } else {
    batch[kClamped] = at::tensor(clamped);
  }
  return batch;
}

}  // namespace vla::wall_x
