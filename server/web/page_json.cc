#include "server/web/page_json.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/proto_json.h"
#include "common/job/command.h"
#include "common/job/goodput.h"
#include "common/job/job_state.h"
#include "common/job/results.h"
#include "server/web/job_yaml.h"

namespace vla {
namespace {

std::string FamilyName(const v1::Job& job) {
  if (job.has_command()) return "command";
  std::vector<const google::protobuf::FieldDescriptor*> chosen;
  v1::ModelSettings::GetReflection()->ListFields(job.model(), &chosen);
  return chosen.empty() ? "" : std::string(chosen[0]->name());
}

// [first step, last step, finite values, others, mean, min, max]. The last two
// are left out for one value, and the last three for none.
void AppendPoint(std::string* out, const v1::MetricSummary& point) {
  absl::StrAppend(out, "[", point.first_step(), ",", point.last_step(), ",",
                  point.count(), ",", point.not_finite());
  if (point.count() > 0) {
    // A sum of finite values may not be finite.
    const double mean = point.sum() / static_cast<double>(point.count());
    absl::StrAppendFormat(out, ",%.8g",
                          std::isfinite(mean) ? mean : point.max());
  }
  if (point.count() > 1)
    absl::StrAppendFormat(out, ",%.8g,%.8g", point.min(), point.max());
  out->push_back(']');
}

}  // namespace

nlohmann::json MessageJson(const google::protobuf::Message& message) {
  return nlohmann::json::parse(ToJson(message).value_or("null"));
}

nlohmann::json JobRowJson(const v1::JobStatus& job) {
  nlohmann::json results = nlohmann::json::array();
  for (const v1::Evaluation& evaluation : job.evaluations()) {
    if (evaluation.state() != v1::Evaluation::STATE_SUCCEEDED) continue;
    results.push_back({{"suite", evaluation.suite()},
                       {"step", evaluation.step()},
                       {"headline", Headline(evaluation.result())}});
  }
  nlohmann::json row = {{"id", job.id()},
                        {"name", job.job().name()},
                        {"group", job.job().group()},
                        {"family", FamilyName(job.job())},
                        {"owner", job.owner()},
                        {"state", StateName(job.state())},
                        {"waiting_for", job.waiting_for()},
                        {"attempt", job.attempt()},
                        {"step", job.step()},
                        {"total_steps", job.total_steps()},
                        {"seconds_per_step", job.seconds_per_step()},
                        {"ranks", job.job().resources().ranks()},
                        {"priority", job.job().resources().priority()},
                        {"submitted_ms", job.submitted_ms()},
                        {"queued_ms", job.queued_ms()},
                        {"results", results}};
  if (const double loss = job.last_step().loss();
      job.has_last_step() && IsReported(loss)) {
    // JSON has no such numbers.
    row["loss"] = std::isfinite(loss) ? nlohmann::json(loss)
                                      : nlohmann::json(absl::StrCat(loss));
  }
  if (job.has_best()) {
    row["best"] = {{"metric", job.job().evaluation().best().metric()},
                   {"step", job.best().step()},
                   {"value", job.best().value()}};
  }
  return row;
}

nlohmann::json JobDetailJson(const v1::JobStatus& job) {
  nlohmann::json detail = JobRowJson(job);
  const TimeShares shares(job.time(), absl::ToUnixMillis(absl::Now()));
  for (const TimeShare& part : shares.parts)
    detail["seconds"][std::string(part.name)] = part.seconds;
  detail["workers"] = nlohmann::json::array();
  for (const v1::JobStatus::Rank& rank : job.ranks())
    detail["workers"].push_back(rank.worker());
  detail.update({{"error", job.error()},
                 {"epoch", job.epoch()},
                 {"failures", job.failures()},
                 {"stopped_early", job.stopped_early()},
                 {"last_step_ms", job.last_step_ms()},
                 {"checkpoint_ms", job.checkpoint_ms()},
                 {"metric_count", job.last_step().values_size()},
                 {"file", JobYaml(job.job())}});
  return detail;
}

std::string SeriesJson(const Series& series) {
  const auto append_metric = [](std::string* out, const auto& metric) {
    absl::StrAppend(out, JsonText(metric.first), ":[",
                    absl::StrJoin(metric.second, ",", AppendPoint), "]");
  };
  nlohmann::json restarts = nlohmann::json::array();
  for (const auto& [attempt, step] : series.restarts)
    restarts.push_back({{"attempt", attempt}, {"step", step}});
  return absl::StrCat(R"({"restarts":)", JsonText(restarts),
                      R"(,"checkpoints":)", JsonText(series.checkpoints),
                      R"(,"metrics":{)",
                      absl::StrJoin(series.metrics, ",", append_metric), "}}");
}

std::string JsonText(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false,
                    nlohmann::json::error_handler_t::replace);
}

}  // namespace vla
