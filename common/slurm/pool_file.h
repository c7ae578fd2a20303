// The two files by which a state folder has a Slurm pool.
#ifndef VLA_COMMON_SLURM_POOL_FILE_H_
#define VLA_COMMON_SLURM_POOL_FILE_H_

#include <csignal>
#include <optional>

#include "absl/time/time.h"
#include "common/net/home.h"
#include "proto/slurm.pb.h"

namespace vla {

// Has a coordinator give its allocations back, and then stop. After SIGTERM
// they go on, and the next coordinator finds them.
inline constexpr int kGiveBackSignal = SIGUSR1;

fs::path SlurmPoolFile(const Home& home);
fs::path SlurmStateFile(const Home& home);

// Nothing if there is no such file. `save_seconds` is filled in. An error has a
// line for each problem: "FILE:LINE: KEY: remedy".
absl::StatusOr<std::optional<v1::SlurmPool>> ReadSlurmPool(const Home& home);

// Empty if no coordinator has had a pool here.
absl::StatusOr<v1::SlurmState> ReadSlurmState(const Home& home);

int SlotsPerNode(const v1::SlurmPool& pool);

// How long a worker that is to go waits for its jobs to save.
absl::Duration TimeToSave(const v1::SlurmPool& pool);

}  // namespace vla

#endif  // VLA_COMMON_SLURM_POOL_FILE_H_
