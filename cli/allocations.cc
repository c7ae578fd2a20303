#include "cli/allocations.h"

#include <iostream>

#include "cli/client.h"
#include "cli/listing.h"
#include "common/base/text.h"
#include "common/slurm/pool_file.h"

namespace vla {

std::string DescribePool(const v1::SlurmPool& pool) {
  return absl::StrCat(
      "up to ", Counted(pool.max_nodes(), "node"),
      pool.has_partition() ? " of " + pool.partition() : "", ", each with ",
      Counted(SlotsPerNode(pool), pool.has_gpus_per_node() ? "GPU" : "slot"),
      " and ", Counted(pool.cores_per_node(), "core"));
}

void PrintAllocations(const v1::ListWorkersResponse& listed) {
  Listing listing(
      /*json=*/false,
      {"SLURM JOB", "STATE", "SLOTS", "REQUESTED", "ENDS", "REASON"},
      "No allocations. With a Slurm pool, the coordinator asks for "
      "them while jobs wait.");
  for (const v1::Allocation& allocation : listed.allocations()) {
    listing.Add(
        allocation,
        {allocation.id(), allocation.state(), absl::StrCat(allocation.slots()),
         FormatTime(allocation.requested_ms()),
         allocation.ends_ms() == 0 ? "" : FormatTime(allocation.ends_ms()),
         allocation.reason()});
  }
  listing.Close();
}

void PrintPoolError(const v1::ListWorkersResponse& listed) {
  if (!listed.pool_error().empty())
    std::cout << "The Slurm pool has a problem: "
              << Printable(listed.pool_error()) << ".\n";
}

absl::Status AllocationsCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(
      const auto listed,
      client.Call(&Client::Stub::ListWorkers, v1::ListWorkersRequest()));
  if (!options.json) {
    PrintAllocations(listed);
    PrintPoolError(listed);
    return absl::OkStatus();
  }
  Json allocations = Json::array();
  for (const v1::Allocation& allocation : listed.allocations())
    allocations.push_back(AsJson(allocation));
  PrintJson(
      {{"allocations", allocations},
       {"error",
        listed.pool_error().empty() ? Json() : Json(listed.pool_error())}});
  return absl::OkStatus();
}

}  // namespace vla
