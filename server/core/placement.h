// Choosing the slots for a gang, and for an evaluation.
#ifndef VLA_SERVER_CORE_PLACEMENT_H_
#define VLA_SERVER_CORE_PLACEMENT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/state.pb.h"

namespace vla {

struct WorkerRoom {
  const v1::WorkerIdentity* worker;
  // Empty for a worker that is away or leaving.
  std::vector<int> free_slots = {};
};

struct Placement {
  enum class Verdict : uint8_t {
    kStart,
    // It fits once slots are free, so later jobs must not take them.
    kWaitForSlots,
    // It needs workers that are not there, and holds up nobody.
    kWaitForWorkers,
    // The cluster is one machine, and that cannot run it.
    kImpossible,
  };
  Verdict verdict;
  // What it waits for, or why it is impossible, or a notice on starting.
  std::string explanation = {};

  // For kStart.
  std::vector<v1::Gang::Member> members = {};
  v1::Resources::Device device = v1::Resources::CPU;
  // Of the smallest slot.
  int cores = 0;
};

// Places the whole gang or none of it, on as few workers as it can. A cluster
// of one worker runs a gang that is too large on the slots that it has.
Placement PlaceGang(const v1::Resources& wanted,
                    std::span<const WorkerRoom> cluster);

// A worker that takes work, as evaluations see it.
struct EvaluationHost {
  enum class Slot : uint8_t {
    kFree,
    // Its rank has yet to take all the memory that it needs.
    kStarting,
    kBusy,
  };
  const v1::WorkerIdentity* worker;
  std::vector<Slot> slots = {};
  // The slot of each evaluation here that shares one.
  std::vector<int> guests = {};
};

struct Seat {
  std::string worker;
  int slot;
  bool on_gpu;
  bool shared;
};

// A free slot of any worker, or else a share of one on the job's own host.
// One that has failed before goes home, and shares no GPU.
std::optional<Seat> PlaceEvaluation(const v1::JobRecord& job,
                                    const v1::EvaluationRecord& evaluation,
                                    std::span<const EvaluationHost> hosts);

}  // namespace vla

#endif  // VLA_SERVER_CORE_PLACEMENT_H_
