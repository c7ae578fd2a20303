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

}  // namespace

std::string RenderMetrics(const Coordinator& core, int64_t now_ms) {
  Gauges gauges;
  std::map<int, int> jobs_in_state;
  for (const JobMachine& machine : core.jobs()) {
    const v1::JobStatus& job = machine.status();
    ++jobs_in_state[job.state()];
    if (job.attempt() > 0 && (!HasEnded(job.state()) ||
                              now_ms - job.ended_ms() < kKeepEndedJobsMs)) {
      AddJob(job, gauges);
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
