#include "server/web/page_data.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/proto_json.h"
#include "common/base/text.h"
#include "common/job/differences.h"
#include "common/job/job_state.h"
#include "server/web/media.h"
#include "server/web/page_json.h"

namespace vla {
namespace {

constexpr int64_t kMaxListedJobs = 2000;
constexpr size_t kMaxQueueRows = 100;
constexpr size_t kMaxDrawnJobs = 30;
// As many as one sweep can have.
constexpr size_t kMaxComparedJobs = 1000;
constexpr int64_t kMaxPoints = 2048;
constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();

std::string TextParameter(const HttpRequest& request, const std::string& name) {
  const auto found = request.parameters.find(name);
  return found == request.parameters.end() ? "" : found->second;
}

absl::StatusOr<int64_t> NumberParameter(const HttpRequest& request,
                                        const std::string& name, int64_t usual,
                                        int64_t least = 0,
                                        int64_t most = kNoEnd) {
  if (!request.parameters.contains(name)) return usual;
  int64_t number = 0;
  if (absl::SimpleAtoi(request.parameters.at(name), &number) &&
      number >= least && number <= most)
    return number;
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be a whole number from ", least, " to ", most));
}

bool HasEveryWord(const v1::JobStatus& job,
                  const std::vector<std::string>& words) {
  return std::ranges::all_of(words, [&](const std::string& word) {
    return absl::StrContainsIgnoreCase(
        absl::StrCat(job.id(), " ", job.job().name(), " ", job.job().group(),
                     " ", job.owner(), " ", StateName(job.state())),
        word);
  });
}

// The newest `limit` that match, with those that have ended behind the others.
void ListJobRows(const Coordinator& core, const std::vector<std::string>& words,
                 int64_t limit, nlohmann::json& overview) {
  std::vector<const JobMachine*> matching;
  for (const JobMachine& job : core.jobs() | std::views::reverse) {
    if (HasEveryWord(job.status(), words)) matching.push_back(&job);
  }
  std::ranges::stable_partition(matching, [](const JobMachine* job) {
    return !HasEnded(job->status().state());
  });
  overview["matching"] = matching.size();
  nlohmann::json& rows = overview["jobs"] = nlohmann::json::array();
  for (const JobMachine* job : matching | std::views::take(limit))
    rows.push_back(JobRowJson(job->FullStatus()));
}

// In the order in which the scheduler looks at them.
void ListQueueRows(const Coordinator& core, nlohmann::json& overview) {
  std::map<std::pair<int64_t, int64_t>, const v1::JobStatus*> waiting;
  for (const JobMachine& job : core.jobs()) {
    if (job.status().queued_ms() == 0) continue;
    waiting[{-int64_t{job.status().job().resources().priority()},
             std::max(job.record().sequence(),
                      job.record().resumed_sequence())}] = &job.status();
  }
  overview["waiting"] = waiting.size();
  nlohmann::json& rows = overview["queue"] = nlohmann::json::array();
  for (const auto& [place, job] : waiting) {
    if (rows.size() < kMaxQueueRows) rows.push_back(JobRowJson(*job));
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const v1::JobStatus>> PageData::FindJob(
    const std::string& reference) const {
  if (auto job = driver_.board().Find(reference)) return job;
  return absl::NotFoundError("there is no job " + Quoted(reference));
}

absl::StatusOr<std::string> PageData::ReadOverview(
    const HttpRequest& request) const {
  VLA_ASSIGN_OR_RETURN(
      const int64_t limit,
      NumberParameter(request, "limit", 50, 1, kMaxListedJobs));
  const std::vector<std::string> words = absl::StrSplit(
      TextParameter(request, "filter").substr(0, 200), ' ', absl::SkipEmpty());
  nlohmann::json overview = {{"now_ms", absl::ToUnixMillis(absl::Now())},
                             {"pool", MessageJson(list_workers_())}};
  driver_.Read([&](const Coordinator& core) {
    ListJobRows(core, words, limit, overview);
    ListQueueRows(core, overview);
  });
  return JsonText(overview);
}

absl::StatusOr<std::string> PageData::ReadComparison(
    const HttpRequest& request) const {
  std::vector<std::string> ids =
      absl::StrSplit(TextParameter(request, "jobs"), ',', absl::SkipEmpty());
  if (const std::string group = TextParameter(request, "group");
      !group.empty()) {
    driver_.Read([&](const Coordinator& core) {
      for (const JobMachine& job : core.jobs()) {
        if (job.status().job().group() == group) ids.push_back(job.id());
      }
    });
  }
  if (ids.empty()) return absl::NotFoundError("there are no such jobs");
  nlohmann::json comparison = {{"total", ids.size()},
                               {"differences", nlohmann::json::array()}};
  std::vector<v1::Job> jobs;
  for (const std::string& id : ids | std::views::take(kMaxComparedJobs)) {
    VLA_ASSIGN_OR_RETURN(const auto job, FindJob(id));
    if (jobs.size() < kMaxDrawnJobs)
      comparison["jobs"].push_back(JobDetailJson(*job));
    jobs.push_back(job->job());
  }
  for (const auto& [key, values] : DifferingSettings(jobs)) {
    std::vector<std::string> texts;
    std::ranges::transform(values | std::views::take(kMaxDrawnJobs),
                           std::back_inserter(texts), SettingText);
    comparison["differences"].push_back({{"key", key}, {"values", texts}});
  }
  return JsonText(comparison);
}

absl::StatusOr<std::string> PageData::ReadSeries(
    const std::string& job_id, const HttpRequest& request) const {
  SeriesReader::Window window;
  VLA_ASSIGN_OR_RETURN(window.first_step, NumberParameter(request, "from", 0));
  VLA_ASSIGN_OR_RETURN(window.last_step,
                       NumberParameter(request, "to", kNoEnd));
  VLA_ASSIGN_OR_RETURN(
      window.points,
      NumberParameter(request, "points", window.points, 1, kMaxPoints));
  VLA_ASSIGN_OR_RETURN(const Series series, series_.Read(job_id, window));
  return SeriesJson(series);
}

template <typename Page>
absl::StatusOr<std::string> PageData::ReadList(
    const std::string& job_id, const HttpRequest& request) const {
  VLA_ASSIGN_OR_RETURN(const int64_t after,
                       NumberParameter(request, "after", -1));
  Page page;
  VLA_RETURN_IF_ERROR(history_.Read(job_id, after, page));
  return ToJson(page);
}

template <typename Page>
absl::StatusOr<std::string> PageData::ReadFeed(
    const std::string& job_id, const HttpRequest& request) const {
  if (request.parameters.contains("after"))
    return ReadList<Page>(job_id, request);
  VLA_ASSIGN_OR_RETURN(const int64_t before,
                       NumberParameter(request, "before", kNoEnd));
  Page page;
  VLA_RETURN_IF_ERROR(history_.ReadBefore(job_id, before, page));
  return ToJson(page);
}

absl::StatusOr<std::string> PageData::Read(std::string_view topic,
                                           const HttpRequest& request) const {
  if (topic == "overview") return ReadOverview(request);
  if (topic == "comparison") return ReadComparison(request);
  VLA_ASSIGN_OR_RETURN(const auto job, FindJob(TextParameter(request, "job")));
  if (topic == "job") return JsonText(JobDetailJson(*job));
  if (topic == "series") return ReadSeries(job->id(), request);
  if (topic == "evaluations")
    return ReadList<v1::ListEvaluationsResponse>(job->id(), request);
  if (topic == "checkpoints")
    return ReadList<v1::ListCheckpointsResponse>(job->id(), request);
  if (topic == "events")
    return ReadFeed<v1::ListEventsResponse>(job->id(), request);
  if (topic == "logs")
    return ReadFeed<v1::ListLogsResponse>(job->id(), request);
  return absl::NotFoundError("there is no topic " + Quoted(topic));
}

absl::StatusOr<HttpResponse> PageData::Media(const std::string& job_id,
                                             int64_t evaluation,
                                             const std::string& name) const {
  VLA_ASSIGN_OR_RETURN(const auto job, FindJob(job_id));
  v1::ListEvaluationsResponse page;
  VLA_RETURN_IF_ERROR(
      history_.Read(job->id(), std::max<int64_t>(evaluation, 1) - 1, page));
  if (page.evaluations().empty() || page.evaluations(0).id() != evaluation)
    return absl::NotFoundError("the job has no such evaluation");
  return OpenMedia(*job, page.evaluations(0), name);
}

}  // namespace vla
