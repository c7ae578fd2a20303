#include "cli/json.h"

#include <iostream>
#include <map>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/proto_json.h"
#include "common/job/goodput.h"
#include "common/job/job_folder.h"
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

Json Sorted(const google::protobuf::Map<std::string, double>& values) {
  return std::map<std::string, double>(values.begin(), values.end());
}

}  // namespace

Json AsJson(const v1::JobStatus& job) {
  Json evaluations = Json::array();
  for (const v1::Evaluation& evaluation : job.evaluations())
    evaluations.push_back(AsJson(evaluation));
  const TimeShares shares(job.time(), absl::ToUnixMillis(absl::Now()));
  Json seconds = Json::object();
  for (const TimeShare& part : shares.parts) seconds[part.name] = part.seconds;
  Json ranks = Json::array();
  for (const v1::JobStatus::Rank& rank : job.ranks()) {
    ranks.push_back({{"rank", rank.rank()},
                     {"worker", rank.worker()},
                     {"pid", rank.pid()}});
  }
  return {
      {"id", job.id()},
      {"name", job.job().name()},
      {"group", TextOrNull(job.job().group())},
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
      {"tensorboard_dir", TensorBoardDir(job.checkpoint_dir())},
      {"evaluations", evaluations},
      {"best", job.has_best() ? Json{{"step", job.best().step()},
                                     {"value", job.best().value()}}
                              : Json()},
      {"stopped_early", job.stopped_early()},
      {"owner", job.owner()},
      {"failures", job.failures()},
      {"goodput", shares.goodput()},
      {"seconds", seconds},
      {"submitted_at", Time(job.submitted_ms())},
      {"started_at", Time(job.started_ms())},
      {"ended_at", Time(job.ended_ms())},
      {"job", Json::parse(ToJson(job.job()).value_or("null"))},
  };
}

Json AsJson(const v1::Step& step) {
  return {{"step", step.step()}, {"epoch", step.epoch()},
          {"loss", step.loss()}, {"grad_norm", step.grad_norm()},
          {"lr", step.lr()},     {"values", Sorted(step.values())}};
}

Json AsJson(const v1::Epoch& epoch) {
  return {{"epoch", epoch.number()},
          {"last_step", epoch.last_step()},
          {"mean_loss", epoch.mean_loss()}};
}

Json AsJson(const v1::Checkpoint& checkpoint) {
  return {{"step", checkpoint.step()},
          {"path", checkpoint.path()},
          {"best", checkpoint.best()},
          {"bytes", checkpoint.bytes()}};
}

Json AsJson(const v1::Evaluation& evaluation) {
  Json media = Json::array();
  for (const std::string& name : evaluation.result().media())
    media.push_back(evaluation.folder() + "/" + name);
  return {{"id", evaluation.id()},
          {"suite", evaluation.suite()},
          {"step", evaluation.has_step() ? Json(evaluation.step()) : Json()},
          {"state", StateName(evaluation.state())},
          {"values", Sorted(evaluation.result().values())},
          {"media", media},
          {"error", TextOrNull(evaluation.error())},
          {"scheduled", evaluation.scheduled()},
          {"requested", evaluation.requested()},
          {"worker", TextOrNull(evaluation.worker())},
          {"shared", evaluation.shared()},
          {"pid", evaluation.pid() == 0 ? Json() : Json(evaluation.pid())},
          {"started_at", Time(evaluation.started_ms())},
          {"ended_at", Time(evaluation.ended_ms())}};
}

Json AsJson(const v1::Profile& profile) {
  Json operations = Json::array();
  for (const v1::Profile::Operation& operation : profile.operations()) {
    operations.push_back({{"name", operation.name()},
                          {"calls", operation.calls()},
                          {"seconds", operation.seconds()},
                          {"on_gpu", operation.on_gpu()}});
  }
  return {{"path", profile.path()},
          {"rank", profile.rank()},
          {"first_step", profile.first_step()},
          {"last_step", profile.last_step()},
          {"seconds", profile.seconds()},
          {"operations", operations}};
}

Json AsJson(const v1::Event& event) {
  return {{"time", Time(event.time_ms())},
          {"attempt", event.attempt()},
          {"kind", event.kind()},
          {"message", event.message()}};
}

Json AsJson(const v1::LogLine& line) {
  return {
      {"time", Time(line.time_ms())},
      {"attempt", line.attempt()},
      {"rank", line.evaluation() == 0 ? Json(line.rank()) : Json()},
      {"evaluation", line.evaluation() == 0 ? Json() : Json(line.evaluation())},
      {"text", line.text()}};
}

Json AsJson(const v1::WorkerStatus& worker) {
  const v1::WorkerIdentity& identity = worker.identity();
  Json slots = Json::array();
  for (int i = 0; i < identity.slots_size(); ++i) {
    slots.push_back({{"cores", identity.slots(i).cores()},
                     {"gpu", TextOrNull(identity.slots(i).gpu_name())},
                     {"gpu_memory_bytes", identity.slots(i).gpu_memory_bytes()},
                     {"job", TextOrNull(worker.slot_jobs(i))}});
  }
  return {{"name", identity.name()},
          {"state", worker.state()},
          {"pid", identity.pid()},
          {"release", TextOrNull(identity.release())},
          {"labels", std::vector<std::string>(identity.labels().begin(),
                                              identity.labels().end())},
          {"address", TextOrNull(identity.address())},
          {"allocation", TextOrNull(identity.allocation())},
          {"runs_commands",
           identity.commands() == v1::WorkerIdentity::COMMANDS_OF_ALL},
          {"reason", TextOrNull(worker.reason())},
          {"quarantined_until", Time(worker.quarantined_until_ms())},
          {"slots", slots}};
}

Json AsJson(const v1::Allocation& allocation) {
  return {{"id", allocation.id()},
          {"state", allocation.state()},
          {"reason", TextOrNull(allocation.reason())},
          {"nodes", allocation.nodes()},
          {"slots", allocation.slots()},
          {"requested_at", Time(allocation.requested_ms())},
          {"ends_at", Time(allocation.ends_ms())}};
}

Json AsJson(const v1::Token& token) {
  return {{"name", token.name()},
          {"role", RoleName(token.role())},
          {"created_at", Time(token.created_ms())},
          {"token", TextOrNull(token.text())},
          {"server", TextOrNull(token.server())}};
}

void PrintJson(const Json& value) {
  std::cout << Dump(value) << '\n' << std::flush;
}

void JsonList::Add(const Json& item) {
  std::cout << (std::exchange(empty_, false) ? "[" : ",\n ") << Dump(item);
}

void JsonList::Close() const { std::cout << (empty_ ? "[]\n" : "]\n"); }

}  // namespace vla
