#include "worker/train/replay.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "worker/models/replayable.h"

namespace vla {
namespace {

std::string ShapesOfBatch(const Batch& batch) {
  std::string shapes;
  for (const auto& [name, tensor] : batch) {
    absl::StrAppend(&shapes, name, " ", c10::toString(tensor.scalar_type()),
                    " ", absl::StrJoin(tensor.sizes(), "x"), "\n");
  }
  return shapes;
}

}  // namespace

absl::Status CheckReplayable(const v1::TrainSettings& settings,
                             const Model& model) {
  const auto refuse = [](std::string_view why, std::string_view other_way) {
    return absl::InvalidArgumentError(
        absl::StrCat("train.cuda_graphs: ", why,
                     "; set train.cuda_graphs to false", other_way));
  };
  if (dynamic_cast<const Replayable*>(&model) == nullptr) {
    return refuse(
        "the shapes in this family's passes change from batch to batch, so "
        "they cannot be replayed",
        "");
  }
  if (settings.sharding() != v1::TrainSettings::NONE) {
    return refuse(
        "a sharded pass waits for other ranks, and cannot be replayed",
        ", or train.sharding to none");
  }
  if (settings.recompute_every() > 0) {
    return refuse(
        "recomputation rewinds the random numbers, which a replay cannot",
        ", or train.recompute_every to 0");
  }
  return absl::OkStatus();
}

Replayer::Replayer(std::unique_ptr<WorkRecorder> recorder, Pass pass)
    : recorder_(std::move(recorder)), pass_(std::move(pass)) {}

void Replayer::Run(const Batch& batch) {
  const std::string shapes = ShapesOfBatch(batch);
  if (const auto known = recordings_.find(shapes); known != recordings_.end()) {
    for (const auto& [name, input] : known->second.inputs)
      input.copy_(batch.at(name));
    known->second.replay();
  } else if (recordings_.size() < kMaxRecordings) {
    Recording& recording = recordings_[shapes];
    for (const auto& [name, tensor] : batch)
      recording.inputs[name] = tensor.clone();
    recording.replay = recorder_->RunAndRecord(
        [this, &recording] { pass_(recording.inputs); });
  } else {
    overflowed_ = true;
    pass_(batch);
  }
}

}  // namespace vla
