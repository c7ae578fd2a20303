#include "server/core/node_pool.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace vla {
namespace {

int CountGpus(const v1::WorkerIdentity& worker) {
  return worker.slots(0).gpu_uuid().empty() ? 0 : worker.slots_size();
}

double GpuGigabytes(const v1::WorkerIdentity& worker) {
  return static_cast<double>(worker.slots(0).gpu_memory_bytes()) / 1e9;
}

}  // namespace

std::string NodePool::Describe() const {
  const bool gpus = CountGpus(node) > 0;
  std::string text =
      absl::StrCat(Counted(max_nodes, "node"), " of ",
                   Counted(node.slots_size(), gpus ? "GPU" : "CPU slot"));
  if (GpuGigabytes(node) > 0)
    absl::StrAppend(&text, " of ", GpuGigabytes(node), " GB");
  if (!node.labels().empty())
    absl::StrAppend(&text, " labelled ", absl::StrJoin(node.labels(), " and "));
  return text;
}

std::string NodePool::ExplainWait(
    const std::string& slots, const std::set<std::string>& connected) const {
  std::string wanted = slots + " from Slurm";
  int running = 0;
  for (const v1::Allocation& allocation : allocations) {
    if (allocation.state() == "completing") continue;
    if (connected.contains(allocation.id())) {
      ++running;
      continue;
    }
    return absl::StrCat(
        wanted, ", where job ", allocation.id(), " is ",
        allocation.state() == "running" ? "starting" : allocation.state(),
        allocation.reason().empty() ? "" : " (" + allocation.reason() + ")",
        error.empty() ? "" : "; the last error: ", error);
  }
  if (!error.empty()) return absl::StrCat(wanted, ", but ", error);
  if (running < max_nodes) return wanted;
  return absl::StrCat(wanted, ", which has given all that max_nodes (",
                      max_nodes, ") allows");
}

std::string NodePool::Shortfall(const v1::WorkerIdentity& worker) const {
  if (CountGpus(worker) < CountGpus(node)) {
    return absl::StrCat("found ", Counted(CountGpus(worker), "GPU"),
                        ", and gpus_per_node is ", CountGpus(node));
  }
  if (GpuGigabytes(worker) < GpuGigabytes(node)) {
    return absl::StrCat("has GPUs of ", FormatNumber(GpuGigabytes(worker)),
                        " GB, and gpu_memory_gb is ", GpuGigabytes(node));
  }
  return "";
}

}  // namespace vla
