#include "server/core/ranking.h"

#include <cmath>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

// A tie leaves the earlier.
bool Gains(const v1::BestSettings& settings, double value,
           std::optional<double> to_beat) {
  if (std::isnan(value)) return false;
  if (!to_beat) return true;
  return settings.direction() == v1::BestSettings::MIN ? value < *to_beat
                                                       : value > *to_beat;
}

void WarnOfMissingMetric(const v1::Evaluation& evaluation, JobLedger& ledger) {
  constexpr size_t kMaxNames = 12;
  std::set<std::string> names;
  for (const auto& [name, value] : evaluation.result().values()) {
    if (name.find('/') == std::string::npos) names.insert(name);
  }
  while (names.size() > kMaxNames) names.erase(std::prev(names.end()));
  ledger.Announce(
      "warning",
      absl::StrCat("evaluation.best.metric is ",
                   Quoted(ledger.job().evaluation().best().metric()),
                   ", which ", evaluation.suite(), " did not report at step ",
                   evaluation.step(), "; it has ", absl::StrJoin(names, ", ")));
}

void SpendPatience(int64_t step, double value, JobLedger& ledger) {
  const v1::BestSettings& settings = ledger.job().evaluation().best();
  v1::EvaluationTally& tally = *ledger.Edit().mutable_tally();
  // Steps that follow a damaged checkpoint come twice.
  if (tally.has_judged_step() && step <= tally.judged_step()) return;
  tally.set_judged_step(step);
  if (Gains(settings, value,
            tally.has_value_to_beat() ? std::optional(tally.value_to_beat())
                                      : std::nullopt)) {
    tally.set_value_to_beat(value);
    tally.set_results_without_gain(0);
    return;
  }
  tally.set_results_without_gain(tally.results_without_gain() + 1);
  if (tally.results_without_gain() < settings.patience() ||
      step >= ledger.status().total_steps() ||
      HasEnded(ledger.status().state())) {
    return;
  }
  ledger.EditStatus().set_stopped_early(true);
  ledger.Announce(
      "stopping",
      absl::StrCat(Printable(settings.metric()), " has not improved in ",
                   Counted(settings.patience(), "evaluation"), ", up to step ",
                   step, " (evaluation.best.patience)"));
}

}  // namespace

bool DecidesEarlyStop(const v1::Job& job, std::string_view suite) {
  const v1::BestSettings& settings = job.evaluation().best();
  return settings.has_patience() && settings.suite() == suite;
}

void Rank(const v1::Evaluation& evaluation, JobLedger& ledger) {
  const v1::JobStatus& status = ledger.status();
  const v1::BestSettings& settings = ledger.job().evaluation().best();
  if (settings.suite() != evaluation.suite() || status.stopped_early()) return;
  const auto found = evaluation.result().values().find(settings.metric());
  if (found == evaluation.result().values().end()) {
    WarnOfMissingMetric(evaluation, ledger);
    return;
  }
  const double value = found->second;
  if (Gains(settings, value,
            status.has_best() ? std::optional(status.best().value())
                              : std::nullopt)) {
    v1::JobStatus::Best& best = *ledger.EditStatus().mutable_best();
    best.set_step(evaluation.step());
    best.set_value(value);
    ledger.Announce(
        "best",
        absl::StrCat("step ", best.step(), " is the best so far, with ",
                     Printable(settings.metric()), " ", FormatNumber(value)));
  }
  if (evaluation.scheduled() && settings.has_patience())
    SpendPatience(evaluation.step(), value, ledger);
}

}  // namespace vla
