// What the coordinator's core asks of the world.
#ifndef VLA_SERVER_CORE_EFFECTS_H_
#define VLA_SERVER_CORE_EFFECTS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include <optional>
#include "proto/state.pb.h"
#include "server/core/node_pool.h"

namespace vla {

// Changes to a job's history.
namespace row {

struct BeginAttempt {
  int number;
  int ranks;
  int64_t time_ms;
};
struct EndAttempt {
  int number;
  std::string outcome;
  int64_t time_ms;
};
struct AddStep {
  int attempt;
  int64_t time_ms;
  v1::Step step;
};
struct CloseEpoch {
  int64_t number;
  int64_t last_step;
};
// Forgets the steps and epochs after `step`, which will be done again.
struct Rewind {
  int64_t step;
  // The last step is only about to be stored again, with more values.
  bool keeps_epochs = false;
};
struct AddCheckpoint {
  v1::Checkpoint checkpoint;
};
struct RemoveCheckpoint {
  int64_t step;
};

// The store numbers events and log lines. An evaluation replaces its old row.
using Change = std::variant<BeginAttempt, EndAttempt, AddStep, CloseEpoch,
                            Rewind, AddCheckpoint, RemoveCheckpoint, v1::Event,
                            v1::LogLine, v1::EvaluationRecord>;

}  // namespace row

struct JobChange {
  std::string job_id;
  row::Change change;
};

// The caller first stores all of these but `workers_to_order` in one
// transaction, and only then answers requests and sends orders.
struct Effects {
  std::vector<v1::JobRecord> jobs;
  // In order.
  std::vector<JobChange> history;
  // With all their history.
  std::vector<std::string> removed_jobs;
  std::vector<v1::WorkerRecord> workers;
  std::vector<std::string> removed_workers;

  // Those whose orders may have changed.
  std::set<std::string> workers_to_order;
};

// What the store gives back to a core that starts.
struct Snapshot {
  // In the order of submission.
  std::vector<v1::JobRecord> jobs;
  // By job id, oldest first.
  std::map<std::string, std::vector<v1::Checkpoint>> checkpoints;
  // By job id: those that have not ended, and each suite's result of the
  // highest step.
  std::map<std::string, std::vector<v1::EvaluationRecord>> evaluations;
  std::vector<v1::WorkerRecord> workers;
  // Not from the store: the Slurm pool, if the cluster has one.
  std::optional<NodePool> pool = {};
};

}  // namespace vla

#endif  // VLA_SERVER_CORE_EFFECTS_H_
