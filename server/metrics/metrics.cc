#include "server/metrics/metrics.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "common/job/job_state.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace vla {
namespace {

constexpr int64_t kKeepEndedJobsMs = 3'600'000;

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Gauges {
 public:
  template <typename Number>
  void Add(const std::string& name, const std::string& help, Labels labels,
           Number value) {
    prometheus::MetricFamily& family = families_[name];
    family.name = name;
    family.help = help;
    family.type = prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.gauge.value = static_cast<double>(value);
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

void AddJob(const v1::JobStatus& job, Gauges& gauges) {
  const Labels id = {{"job_id", job.id()}};
  gauges.Add(
      "vla_job_info", "A job's name and state; always 1.",
      {id[0], {"name", job.job().name()}, {"state", StateName(job.state())}},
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
  gauges.Add("vla_job_loss", "The loss of the last step.", id, step.loss());
  gauges.Add("vla_job_grad_norm",
             "The gradient's norm in the last step, before clipping.", id,
             step.grad_norm());
  gauges.Add("vla_job_learning_rate", "The learning rate of the last step.", id,
             step.lr());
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
  if (!HasEnded(status.state()) || !job.evaluations().active().empty())
    return true;
  int64_t last_ms = status.ended_ms();
  for (const auto& [suite, evaluation] : job.evaluations().newest())
    last_ms = std::max(last_ms, evaluation.ended_ms());
  return now_ms - last_ms < kKeepEndedJobsMs;
}

}  // namespace

std::string RenderMetrics(const Coordinator& core, int64_t now_ms) {
  Gauges gauges;
  std::map<int, int> jobs_in_state;
  for (const JobMachine& machine : core.jobs()) {
    const v1::JobStatus& job = machine.status();
    ++jobs_in_state[job.state()];
    if (IsCurrent(machine, now_ms)) {
      AddJob(job, gauges);
      AddEvaluations(machine, gauges);
    }
  }
  for (int state = v1::JOB_STATE_QUEUED; state <= v1::JobState_MAX; ++state) {
    gauges.Add("vla_jobs", "Jobs in each state.",
               {{"state", StateName(static_cast<v1::JobState>(state))}},
               jobs_in_state[state]);
  }
  for (const v1::WorkerStatus& worker : core.Workers()) {
    const Labels name = {{"worker", worker.identity().name()}};
    gauges.Add("vla_worker_ready", "Whether the worker takes work.", name,
               worker.state() == "ready");
    gauges.Add("vla_worker_slots", "The worker's slots.", name,
               worker.slot_jobs_size());
    gauges.Add("vla_worker_free_slots", "The worker's slots that hold no rank.",
               name, std::ranges::count(worker.slot_jobs(), std::string()));
  }
  return std::move(gauges).Render();
}

}  // namespace vla
