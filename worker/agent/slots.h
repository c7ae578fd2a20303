// What a host has to offer.
#ifndef VLA_WORKER_AGENT_SLOTS_H_
#define VLA_WORKER_AGENT_SLOTS_H_

#include <optional>
#include <string_view>
#include <vector>

#include <string>
#include "absl/status/statusor.h"
#include "proto/worker.pb.h"

namespace vla {

// What Slurm has given to a process on one of its nodes.
struct SlurmGrant {
  // Nothing unless Slurm started this process, or one of its ancestors.
  static std::optional<SlurmGrant> FromEnvironment();

  int CountGpus() const;
  // Those of `listing`, which is as for ParseGpus().
  std::vector<v1::Slot> Choose(std::string_view listing) const;

  // As in CUDA_VISIBLE_DEVICES.
  std::string gpus;
  // 0 if it does not say.
  int cores = 0;
};

// Asks nvidia-smi, so that the worker itself never holds a CUDA context. Empty
// where there is none. Honours CUDA_VISIBLE_DEVICES and Slurm's grant.
std::vector<v1::Slot> FindGpus();

// `listing` has a line "INDEX, UUID, MIB, NAME" for each GPU. `visible` lists
// indices or the beginnings of UUIDs, and as in CUDA ends at one that names no
// GPU.
std::vector<v1::Slot> ParseGpus(std::string_view listing,
                                std::optional<std::string_view> visible);

// Those that this process may run on, within its cgroup's quota and Slurm's
// grant.
int CountCores();

// A slot for each GPU, or two if there is none, unless `wanted` is positive.
// They share the cores evenly.
absl::StatusOr<std::vector<v1::Slot>> MakeSlots(std::vector<v1::Slot> gpus,
                                                int cores, int wanted);

}  // namespace vla

#endif  // VLA_WORKER_AGENT_SLOTS_H_
