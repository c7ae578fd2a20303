// up, down and workers.
#include <algorithm>
#include <iostream>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "cli/allocations.h"
#include "cli/follow.h"
#include "cli/listing.h"
#include "cli/local_cluster.h"
#include "cli/web_page.h"
#include "common/base/file_lock.h"
#include "common/base/text.h"
#include "common/slurm/pool_file.h"

namespace vla {
namespace {

std::string DescribeSlots(const v1::WorkerIdentity& worker) {
  const v1::Slot& slot = worker.slots(0);
  return absl::StrCat(Counted(worker.slots_size(), "slot"), ", each with ",
                      slot.gpu_name().empty() ? "" : slot.gpu_name() + " and ",
                      Counted(slot.cores(), "core"));
}

std::string DescribeCluster(const LocalCluster& cluster) {
  std::vector<std::string> parts;
  if (cluster.worker) parts.push_back(DescribeSlots(*cluster.worker));
  if (cluster.pool)
    parts.push_back(DescribePool(*cluster.pool) + " from Slurm");
  return absl::StrJoin(parts, "; ");
}

}  // namespace

absl::Status RequireLocal(const Client& client) {
  if (client.is_local()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "this command is for the cluster of VLA_HOME; unset VLA_SERVER, and "
      "leave out --server");
}

absl::Status EnsureLocalCluster(Client& client) {
  if (Exists(client.home().managed_file()) &&
      FileLock::Holder(client.home().server_lock()))
    return absl::OkStatus();
  VLA_ASSIGN_OR_RETURN(const LocalCluster cluster,
                       StartLocalCluster(client, {}));
  if (cluster.started_anything) {
    std::cerr << "Started the local cluster: "
              << Printable(DescribeCluster(cluster))
              << ". `vlactl down` stops it.\n";
  }
  return absl::OkStatus();
}

absl::Status UpCommand(Client& client, const Options& options) {
  VLA_RETURN_IF_ERROR(RequireLocal(client));
  VLA_ASSIGN_OR_RETURN(const LocalCluster cluster,
                       StartLocalCluster(client, options));
  if (options.json) {
    PrintJson(
        {{"address", cluster.address},
         {"http_url", cluster.http_url},
         {"server_pid", cluster.server_pid},
         {"worker_pid", cluster.worker ? Json(cluster.worker->pid()) : Json()},
         {"home", client.home().root().string()},
         {"token_file", client.home().token_file().string()}});
    return absl::OkStatus();
  }
  std::cout << (cluster.started_anything ? "The cluster is up.\n"
                                         : "The cluster was up already.\n");
  Table table;
  table.Add({"Coordinator", cluster.address});
  table.Add({"Web page", DescribeWebPage(client)});
  table.Add({"Metrics", cluster.http_url + "/metrics"});
  if (cluster.worker) {
    table.Add({"Worker", absl::StrCat(cluster.worker->name(), ": ",
                                      DescribeSlots(*cluster.worker))});
  }
  if (cluster.pool) table.Add({"Slurm pool", DescribePool(*cluster.pool)});
  table.Add({"State folder", client.home().root().string()});
  table.Flush();
  if (!cluster.pool) return absl::OkStatus();
  VLA_ASSIGN_OR_RETURN(
      const auto listed,
      client.Call(&Client::Stub::ListWorkers, v1::ListWorkersRequest()));
  PrintPoolError(listed);
  return absl::OkStatus();
}

absl::Status DownCommand(Client& client, const Options& options) {
  VLA_RETURN_IF_ERROR(RequireLocal(client));
  VLA_ASSIGN_OR_RETURN(const bool stopped, StopLocalCluster(client));
  if (options.json) {
    PrintJson({{"stopped", stopped}});
  } else {
    std::cout << (stopped ? "The cluster is down. Unfinished jobs go on at the "
                            "next `vlactl up`.\n"
                          : "No cluster was running.\n");
  }
  return absl::OkStatus();
}

absl::Status WorkersCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(
      const auto listed,
      client.Call(&Client::Stub::ListWorkers, v1::ListWorkersRequest()));
  const bool has_pool =
      !listed.allocations().empty() || !listed.pool_error().empty() ||
      (client.is_local() && Exists(SlurmPoolFile(client.home())));
  Listing listing(
      options.json,
      {"NAME", "STATE", "SLOTS", "FREE", "RELEASE", "LABELS", "JOBS"},
      has_pool
          ? "No workers. The coordinator asks Slurm for them while jobs wait."
          : "No workers. `vlactl up` starts one.");
  for (const v1::WorkerStatus& worker : listed.workers()) {
    std::set<std::string> jobs(worker.slot_jobs().begin(),
                               worker.slot_jobs().end());
    jobs.erase("");
    listing.Add(
        worker,
        {worker.identity().name(), worker.state(),
         DescribeSlots(worker.identity()),
         absl::StrCat(std::ranges::count(worker.slot_jobs(), std::string())),
         worker.identity().release(),
         absl::StrJoin(worker.identity().labels(), ","),
         absl::StrJoin(jobs, " ")});
  }
  listing.Close();
  if (!options.json) {
    if (!listed.allocations().empty()) {
      std::cout << '\n';
      PrintAllocations(listed);
    }
    PrintPoolError(listed);
  }
  for (const v1::WorkerStatus& worker : listed.workers()) {
    if (options.json || worker.state() != "quarantined") continue;
    std::cout << Printable(absl::StrCat(
                     worker.identity().name(), " is quarantined until ",
                     FormatTime(worker.quarantined_until_ms()), " after ",
                     worker.reason(),
                     ". `vlactl drain NAME --undo` ends that."))
              << '\n';
  }
  return absl::OkStatus();
}

absl::Status DrainCommand(Client& client, const Options& options) {
  v1::DrainWorkerRequest request;
  request.set_worker(Printable(options.name));
  request.set_undo(options.undo);
  SayOnInterrupt("The worker will be drained all the same.");
  v1::WorkerStatus worker;
  // Asking again changes nothing.
  for (;; absl::SleepFor(absl::Milliseconds(100))) {
    VLA_ASSIGN_OR_RETURN(worker,
                         client.Call(&Client::Stub::DrainWorker, request));
    if (worker.state() != "draining") break;
  }
  if (options.json) {
    PrintJson(AsJson(worker));
  } else {
    std::cout << request.worker() << " is " << worker.state()
              << (options.undo
                      ? ".\n"
                      : ", and gets no work until `vlactl drain --undo`.\n");
  }
  return absl::OkStatus();
}

}  // namespace vla
