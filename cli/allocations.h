// Showing a cluster's Slurm pool.
#ifndef VLA_CLI_ALLOCATIONS_H_
#define VLA_CLI_ALLOCATIONS_H_

#include <string>

#include "cli/commands.h"
#include "proto/slurm.pb.h"

namespace vla {

// "up to 4 nodes, each with 8 GPUs and 64 cores".
std::string DescribePool(const v1::SlurmPool& pool);

// As a table.
void PrintAllocations(const v1::ListWorkersResponse& listed);
// If there is one.
void PrintPoolError(const v1::ListWorkersResponse& listed);

absl::Status AllocationsCommand(Client& client, const Options& options);

}  // namespace vla

#endif  // VLA_CLI_ALLOCATIONS_H_
