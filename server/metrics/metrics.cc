#include "server/metrics/metrics.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "common/job/command.h"
#include "common/job/goodput.h"
#include "common/job/job_state.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace vla {
namespace {

constexpr int64_t kKeepEndedJobsMs = 3'600'000;

using Labels = std::vector<prometheus::ClientMetric::Label>;

// A name that ends in "_total" makes a counter.
class Gauges {
 public:
  template <typename Number>
  void Add(const std::string& name, const std::string& help, Labels labels,
           Number value) {
    prometheus::MetricFamily& family = families_[name];
    family.name = name;
    family.help = help;
    family.type = name.ends_with("_total") ? prometheus::MetricType::Counter
                                           : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  std::string Render() && {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (auto& [name, family] : families_)
      families.push_back(std::move(family));
    return prometheus::TextSerializer().Serialize(families);
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

double Seconds(int64_t milliseconds) {
  return static_cast<double>(milliseconds) / 1000;
}

void AddTimes(const v1::JobStatus& job, int64_t now_ms, Gauges& gauges) {
  const Labels id = {{"job_id", job.id()}};
  gauges.Add("vla_job_restarts_total",
             "Attempts that ended in a failure or the loss of a worker.", id,
             job.failures());
  gauges.Add("vla_job_ranks", "Its live processes.", id, job.ranks_size());
  gauges.Add("vla_job_step_duration_seconds", "A moving average.", id,
             job.seconds_per_step());
  // A trainer that reports nothing would look stalled.
  if (job.job().has_command() && job.step() == 0) return;
  gauges.Add("vla_job_step_timestamp_seconds",
             "When it last started or finished a step.", id,
             Seconds(std::max(job.last_step_ms(), job.started_ms())));
  gauges.Add("vla_job_checkpoint_timestamp_seconds",
             "When it last saved, or else started.", id,
             Seconds(std::max(job.checkpoint_ms(), job.started_ms())));
  const TimeShares shares(job.time(), now_ms);
  if (shares.total_seconds > 0)
    gauges.Add("vla_job_goodput_ratio",
               "The share of its time in steps that count.", id,
               shares.goodput());
  for (const auto& [part, seconds] : shares.parts) {
    gauges.Add("vla_job_time_seconds", "Where its time has gone.",
               {id[0], {"part", std::string(part)}}, seconds);
  }
}

void AddWorker(const v1::WorkerStatus& worker, Gauges& gauges) {
  const Labels name = {{"worker", worker.identity().name()}};
  gauges.Add("vla_worker_info", "A worker's state; always 1.",
             {name[0], {"state", worker.state()}}, 1);
  gauges.Add("vla_worker_ready", "Whether the worker takes work.", name,
             worker.state() == "ready");
  gauges.Add("vla_worker_slots", "The worker's slots.", name,
             worker.slot_jobs_size());
  gauges.Add("vla_worker_free_slots", "The worker's slots that hold no rank.",
             name, std::ranges::count(worker.slot_jobs(), std::string()));
  for (const v1::GpuUse& gpu : worker.gpus()) {
    const Labels labels = {name[0], {"gpu", std::to_string(gpu.index())}};
    gauges.Add("vla_gpu_utilization_ratio",
               "The share of time in which it ran a kernel.", labels,
               gpu.utilization());
    gauges.Add("vla_gpu_memory_used_bytes", "By all processes.", labels,
               gpu.used_bytes());
    gauges.Add("vla_gpu_memory_bytes", "All that it has.", labels,
               gpu.total_bytes());
  }
}

void AddPool(const NodePool& pool, Gauges& gauges) {
  std::map<std::string, int> in_state = {{"pending", 0}, {"running", 0}};
  for (const v1::Allocation& allocation : pool.allocations)
    ++in_state[allocation.state()];
  for (const auto& [state, count] : in_state) {
    gauges.Add("vla_slurm_allocations", "The pool's Slurm jobs in each state.",
               {{"state", state}}, count);
  }
  gauges.Add("vla_slurm_max_nodes", "How many the pool may have.", {},
             pool.max_nodes);
  gauges.Add("vla_slurm_failing", "Whether the pool has an error.", {},
             !pool.error.empty());
}

void AddJob(const v1::JobStatus& job, Gauges& gauges) {
  const Labels id = {{"job_id", job.id()}};
  gauges.Add("vla_job_info", "A job's name and state; always 1.",
             {id[0],
              {"name", job.job().name()},
              {"owner", job.owner()},
              {"state", StateName(job.state())}},
             1);
  gauges.Add("vla_job_attempt", "The current attempt, from 1.", id,
             job.attempt());
  gauges.Add("vla_job_step", "The last finished step.", id, job.step());
  gauges.Add("vla_job_planned_steps", "The step at which the job ends.", id,
             job.total_steps());
  gauges.Add("vla_job_epoch", "Passes over the training samples.", id,
             job.epoch());
  gauges.Add("vla_job_checkpoint_step", "The step of the newest checkpoint.",
             id, job.checkpoint_step());
  if (!job.has_last_step()) return;
  const v1::Step& step = job.last_step();
  if (IsReported(step.loss()))
    gauges.Add("vla_job_loss", "The loss of the last step.", id, step.loss());
  if (IsReported(step.grad_norm())) {
    gauges.Add("vla_job_grad_norm",
               "The gradient's norm in the last step, before clipping.", id,
               step.grad_norm());
  }
  if (IsReported(step.lr())) {
    gauges.Add("vla_job_learning_rate", "The learning rate of the last step.",
               id, step.lr());
  }
  for (const auto& [name, value] :
       std::map(step.values().begin(), step.values().end())) {
    gauges.Add("vla_job_value",
               "Loss terms, throughput and phase times of the last step.",
               {id[0], {"key", name}}, value);
  }
}

void AddEvaluations(const JobMachine& job, Gauges& gauges) {
  const Labels id = {{"job_id", job.id()}};
  const size_t running = job.evaluations().Running().size();
  for (const auto& [state, count] : std::map<std::string, size_t>{
           {"queued", job.evaluations().active().size() - running},
           {"running", running}}) {
    gauges.Add("vla_job_evaluations",
               "A job's evaluations that have not ended.",
               {id[0], {"state", state}}, count);
  }
  for (const auto& [suite, evaluation] : job.evaluations().newest()) {
    gauges.Add("vla_evaluation_step",
               "The highest step with a result of the suite.",
               {id[0], {"suite", suite}}, evaluation.step());
    const auto& values = evaluation.result().values();
    for (const auto& [name, value] : std::map(values.begin(), values.end())) {
      gauges.Add("vla_evaluation_value", "The suite's result at that step.",
                 {id[0], {"suite", suite}, {"key", name}}, value);
    }
  }
  if (!job.status().has_best()) return;
  gauges.Add("vla_job_best_step", "The step of the best checkpoint.", id,
             job.status().best().step());
  gauges.Add("vla_job_best_value", "Its value of evaluation.best.metric.", id,
             job.status().best().value());
}

// Whether the job has run, and ended or was evaluated not long ago.
bool IsCurrent(const JobMachine& job, int64_t now_ms) {
  const v1::JobStatus& status = job.status();
  if (status.attempt() == 0) return false;
  const bool paused = status.state() == v1::JOB_STATE_PAUSED;
  if ((!HasEnded(status.state()) && !paused) ||
      !job.evaluations().active().empty())
    return true;
  int64_t last_ms = paused ? status.last_step_ms() : status.ended_ms();
  for (const auto& [suite, evaluation] : job.evaluations().newest())
    last_ms = std::max(last_ms, evaluation.ended_ms());
  return now_ms - last_ms < kKeepEndedJobsMs;
}

}  // namespace

std::string RenderMetrics(const Coordinator& core, int64_t now_ms) {
  Gauges gauges;
  std::map<int, int> jobs_in_state;
  int64_t queued_ranks = 0;
  int64_t longest_wait_ms = 0;
  for (const JobMachine& machine : core.jobs()) {
    const v1::JobStatus& job = machine.status();
    ++jobs_in_state[job.state()];
    if (job.queued_ms() != 0) {
      queued_ranks += job.job().resources().ranks();
      longest_wait_ms = std::max(longest_wait_ms, now_ms - job.queued_ms());
    }
    if (IsCurrent(machine, now_ms)) {
      AddJob(job, gauges);
      AddTimes(job, now_ms, gauges);
      AddEvaluations(machine, gauges);
      int64_t bytes = 0;
      for (const v1::Checkpoint& checkpoint : machine.shelf().all())
        bytes += checkpoint.bytes();
      gauges.Add("vla_job_checkpoint_bytes",
                 "The size of the checkpoints that it keeps.",
                 {{"job_id", job.id()}}, bytes);
    }
  }
  for (int state = v1::JOB_STATE_QUEUED; state <= v1::JobState_MAX; ++state) {
    gauges.Add("vla_jobs", "Jobs in each state.",
               {{"state", StateName(static_cast<v1::JobState>(state))}},
               jobs_in_state[state]);
  }
  gauges.Add("vla_queue_ranks", "The ranks that waiting jobs ask for.", {},
             queued_ranks);
  gauges.Add("vla_queue_longest_wait_seconds",
             "Among the jobs that are waiting.", {}, Seconds(longest_wait_ms));
  for (const v1::WorkerStatus& worker : core.Workers())
    AddWorker(worker, gauges);
  if (core.pool() != nullptr) AddPool(*core.pool(), gauges);
  return std::move(gauges).Render();
}

}  // namespace vla
