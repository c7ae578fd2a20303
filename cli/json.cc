#include "cli/json.h"

#include <iostream>
#include <map>
#include <utility>

#include "common/base/proto_json.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

// Escaping all but ASCII keeps control characters away from a terminal.
std::string Dump(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true,
                    Json::error_handler_t::replace);
}

Json TextOrNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

// Seconds since 1970.
Json Time(int64_t time_ms) {
  return time_ms == 0 ? Json() : Json(static_cast<double>(time_ms) / 1000);
}

}  // namespace

Json AsJson(const v1::JobStatus& job) {
  Json ranks = Json::array();
  for (const v1::JobStatus::Rank& rank : job.ranks()) {
    ranks.push_back({{"rank", rank.rank()},
                     {"worker", rank.worker()},
                     {"pid", rank.pid()}});
  }
  return {
      {"id", job.id()},
      {"name", job.job().name()},
      {"state", StateName(job.state())},
      {"step", job.step()},
      {"total_steps",
       job.total_steps() == 0 ? Json() : Json(job.total_steps())},
      {"epoch", job.epoch()},
      {"attempt", job.attempt()},
      {"error", TextOrNull(job.error())},
      {"waiting_for", TextOrNull(job.waiting_for())},
      {"ranks", ranks},
      {"last_step", job.has_last_step() ? AsJson(job.last_step()) : Json()},
      {"checkpoint_step",
       job.checkpoint_step() == 0 ? Json() : Json(job.checkpoint_step())},
      {"checkpoint_dir", job.checkpoint_dir()},
      {"submitted_at", Time(job.submitted_ms())},
      {"started_at", Time(job.started_ms())},
      {"ended_at", Time(job.ended_ms())},
      {"job", Json::parse(ToJson(job.job()).value_or("null"))},
  };
}

Json AsJson(const v1::Step& step) {
  const std::map<std::string, double> values(step.values().begin(),
                                             step.values().end());
  return {{"step", step.step()}, {"epoch", step.epoch()},
          {"loss", step.loss()}, {"grad_norm", step.grad_norm()},
          {"lr", step.lr()},     {"values", values}};
}

Json AsJson(const v1::Epoch& epoch) {
  return {{"epoch", epoch.number()},
          {"last_step", epoch.last_step()},
          {"mean_loss", epoch.mean_loss()}};
}

Json AsJson(const v1::Checkpoint& checkpoint) {
  // No job has a metric to choose a best one by.
  return {{"step", checkpoint.step()},
          {"path", checkpoint.path()},
          {"best", false},
          {"bytes", checkpoint.bytes()}};
}

Json AsJson(const v1::Event& event) {
  return {{"time", Time(event.time_ms())},
          {"attempt", event.attempt()},
          {"kind", event.kind()},
          {"message", event.message()}};
}

Json AsJson(const v1::LogLine& line) {
  return {{"time", Time(line.time_ms())},
          {"attempt", line.attempt()},
          {"rank", line.rank()},
          {"text", line.text()}};
}

Json AsJson(const v1::WorkerStatus& worker) {
  const v1::WorkerIdentity& identity = worker.identity();
  Json slots = Json::array();
  for (int i = 0; i < identity.slots_size(); ++i) {
    slots.push_back({{"cores", identity.slots(i).cores()},
                     {"gpu", TextOrNull(identity.slots(i).gpu_name())},
                     {"job", TextOrNull(worker.slot_jobs(i))}});
  }
  return {{"name", identity.name()},
          {"state", worker.state()},
          {"pid", identity.pid()},
          {"slots", slots}};
}

void PrintJson(const Json& value) {
  std::cout << Dump(value) << '\n' << std::flush;
}

void JsonList::Add(const Json& item) {
  std::cout << (std::exchange(empty_, false) ? "[" : ",\n ") << Dump(item);
}

void JsonList::Close() const { std::cout << (empty_ ? "[]\n" : "]\n"); }

}  // namespace vla
