// Choosing the slots for a gang, and for an evaluation.
#ifndef VLA_SERVER_CORE_PLACEMENT_H_
#define VLA_SERVER_CORE_PLACEMENT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/state.pb.h"
#include "server/core/node_pool.h"

namespace vla {

// A worker that is in service.
struct WorkerRoom {
  const v1::WorkerIdentity* worker;
  // False while it is away or leaving, and then it has no free slots.
  bool takes_work = true;
  std::vector<int> free_slots = {};
};

// What a job asks of a cluster.
class Demand {
 public:
  // `alone` says that the cluster has a single worker, and can get no other.
  // `pool` may be null.
  Demand(const v1::JobRecord& job, std::span<const WorkerRoom> cluster,
         bool alone, const NodePool* pool);

  bool Accepts(const v1::WorkerIdentity& worker, int slot) const;
  // "2 GPUs of 40 GB labelled fast".
  std::string Describe(int ranks, std::string_view adjective = "") const;

  bool cuda() const { return cuda_; }
  // The workstation's rule: a job runs on the slots that there are.
  bool one_machine() const { return one_machine_; }
  int least() const { return least_; }
  int most() const { return most_; }
  // Those that it accepts, busy or not.
  int slots() const { return slots_; }
  // It accepts the pool's nodes, and with all of them it could run.
  bool pool_serves() const { return pool_serves_; }
  int CountFree(std::span<const WorkerRoom> cluster) const;
  // Takes up to `count` slots that it accepts out of the free ones.
  void Reserve(int count, std::span<WorkerRoom> cluster) const;

 private:
  bool FindsGpus(std::span<const WorkerRoom> cluster,
                 const NodePool* pool) const;
  // Whether it has the labels, and will run the job's command.
  bool Qualifies(const v1::WorkerIdentity& worker) const;

  const v1::Resources& wanted_;
  const std::string& avoided_;
  // Null unless the job has a command.
  const std::string* command_owner_;
  bool cuda_;
  bool one_machine_;
  int least_;
  int most_;
  int slots_ = 0;
  bool pool_serves_ = false;
};

struct Placement {
  std::vector<v1::Gang::Member> members;
  v1::Resources::Device device;
  // Of the smallest slot.
  int cores;
  // What the user should know, if anything.
  std::string notice = {};
  bool among_several_workers = false;
};

// Takes as many free slots as the job can use, on as few workers as it can.
// REQUIRES: at least `demand.least()` are free.
Placement PlaceGang(const Demand& demand, std::span<WorkerRoom> cluster);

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

// Only a worker that has opted in runs a user's own command.
bool MayEvaluate(const v1::WorkerIdentity& worker, const v1::JobStatus& job,
                 const std::string& suite);

// A free slot of any worker, or else a share of one on the job's own host.
// One that has failed before goes home, and shares no GPU.
std::optional<Seat> PlaceEvaluation(const v1::JobRecord& job,
                                    const v1::EvaluationRecord& evaluation,
                                    std::span<const EvaluationHost> hosts);

}  // namespace vla

#endif  // VLA_SERVER_CORE_PLACEMENT_H_
