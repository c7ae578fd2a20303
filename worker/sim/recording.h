// The tabletop simulator as a robot that records data.
#ifndef VLA_WORKER_SIM_RECORDING_H_
#define VLA_WORKER_SIM_RECORDING_H_

#include <cstdint>

#include "worker/data/lerobot_writer.h"
#include "worker/sim/tabletop.h"

namespace vla {

// The simulator's cameras, state and action, as a data set names them.
const v1::DatasetProfile& TabletopFeatures();

// All of those but the action.
LeRobotWriter::Frame Observe(const Tabletop& scene);

struct RecordingSettings {
  int episodes = 0;
  int blocks = 1;
  uint64_t seed = 0;
};

// Writes the expert's episodes to `to`, which is missing or empty, as a LeRobot
// data set. Returns the number of frames.
absl::StatusOr<int64_t> RecordExpert(const RecordingSettings& settings,
                                     const fs::path& to);

}  // namespace vla

#endif  // VLA_WORKER_SIM_RECORDING_H_
