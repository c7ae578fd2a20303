#include "cli/comparison.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/selection.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"
#include "common/job/results.h"

namespace vla {
namespace {

constexpr size_t kMaxJobsAsColumns = 3;
// More would bury the results, and so follow them.
constexpr size_t kMaxLeadingSettings = 6;
constexpr size_t kMaxCellBytes = 40;
// Of a job whose own program names its values.
constexpr size_t kMaxStepValues = 4;

bool HasResult(const v1::Evaluation& evaluation) {
  return evaluation.state() == v1::Evaluation::STATE_SUCCEEDED;
}

std::map<std::string, double> ResultsOf(const v1::JobStatus& job) {
  const v1::Step& last = job.last_step();
  std::map<std::string, double> results(last.values().begin(),
                                        last.values().end());
  results["step"] = static_cast<double>(job.step());
  // A program of the user's need not report one.
  if (job.has_last_step() && IsReported(last.loss()))
    results["loss"] = last.loss();
  if (job.has_best()) results["best"] = job.best().value();
  for (const v1::Evaluation& evaluation : job.evaluations()) {
    if (!HasResult(evaluation)) continue;
    for (const auto& [name, value] : evaluation.result().values())
      results[absl::StrCat(evaluation.suite(), "/", name)] = value;
    results[evaluation.suite() + "/step"] =
        static_cast<double>(evaluation.step());
  }
  return results;
}

std::vector<std::string> MainValuesOf(const v1::JobStatus& job) {
  std::vector<std::string> names;
  if (job.job().has_command()) {
    for (const auto& [name, value] : job.last_step().values()) {
      if (!name.ends_with("_seconds")) names.push_back(name);
    }
    std::ranges::sort(names);
    names.resize(std::min(names.size(), kMaxStepValues));
  }
  for (const v1::Evaluation& evaluation : job.evaluations()) {
    if (!HasResult(evaluation)) continue;
    if (evaluation.step() != job.step())
      names.push_back(evaluation.suite() + "/step");
    for (const std::string& name : HeadlineNames(evaluation.result()))
      names.push_back(absl::StrCat(evaluation.suite(), "/", name));
  }
  return names;
}

// A trainer's own value may be called "sec/step".
bool IsStepOfSuite(const v1::JobStatus& job, const std::string& name) {
  return std::ranges::any_of(job.evaluations(), [&](const auto& evaluation) {
    return name == evaluation.suite() + "/step";
  });
}

// Puts "--batch_size=8" before "--batch_size=128", and "8" before "128".
Json SortKey(const Json& value) {
  if (!value.is_string()) return value;
  const auto text = value.get<std::string>();
  const size_t start = text.rfind('=') + 1;
  double number = 0;
  if (!absl::SimpleAtod(text.substr(start), &number) || std::isnan(number))
    return Json::array({text});
  return Json::array({text.substr(0, start), number});
}

bool IsInsideLetter(const std::string& text, size_t place) {
  return place < text.size() && (text[place] & 0xC0) == 0x80;
}

// Leaves out what long cells all start with, and then their ends.
void CutLongCells(Table::Row& cells) {
  const std::string longest = std::ranges::max(cells, {}, &std::string::size);
  if (longest.size() <= kMaxCellBytes) return;
  std::string_view common = longest;
  for (const std::string& cell : cells) {
    if (cell != "-") common = absl::FindLongestCommonPrefix(common, cell);
  }
  common = common.substr(0, longest.size() - kMaxCellBytes / 2);
  // At a folder or a word.
  const size_t start = common.find_last_of("/ ");
  for (std::string& cell : cells) {
    if (start != std::string::npos && start > 3 && cell != "-")
      cell = "..." + cell.substr(start);
    if (cell.size() <= kMaxCellBytes) continue;
    size_t end = kMaxCellBytes - 3;
    while (IsInsideLetter(cell, end)) --end;
    cell = cell.substr(0, end) + "...";
  }
}

size_t WidestLine(const std::string& text) {
  size_t widest = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n'))
    widest = std::max(widest, TextWidth(line));
  return widest;
}

std::vector<std::string> KeysOf(const std::vector<Difference>& settings) {
  std::vector<std::string> keys(settings.size());
  std::ranges::transform(settings, keys.begin(), &Difference::key);
  return keys;
}

// None is the name of another column.
std::vector<std::string> ShortKeysOf(const std::vector<Difference>& settings) {
  std::vector<std::string> keys = KeysOf(settings);
  keys.insert(keys.end(), {"id", "name", "state", "step", "loss", "best"});
  keys = ShortKeys(keys);
  keys.resize(settings.size());
  return keys;
}

}  // namespace

Comparison::Comparison(std::vector<v1::JobStatus> jobs, bool all)
    : jobs_(std::move(jobs)), all_(all) {
  Gather();
}

void Comparison::Gather() {
  std::vector<v1::Job> jobs;
  results_.clear();
  for (const v1::JobStatus& job : jobs_) {
    jobs.push_back(job.job());
    results_.push_back(ResultsOf(job));
  }
  settings_ = DifferingSettings(jobs);
}

absl::StatusOr<std::vector<Json>> Comparison::ValuesToSort(
    const std::string& name) {
  std::vector<Json> values(jobs_.size());
  bool known = name == "loss" || name == "best";
  for (size_t i = 0; i < jobs_.size(); ++i) {
    const auto result = results_[i].find(name);
    if (result == results_[i].end()) continue;
    known = true;
    sorted_by_ = name;
    if (!std::isnan(result->second)) values[i] = result->second;
  }
  std::vector<std::string> names = ShortKeysOf(settings_);
  for (size_t i = 0; i < settings_.size() && !known; ++i) {
    known = name == settings_[i].key || name == names[i];
    if (known) values = settings_[i].values;
  }
  if (!known && (name == "name" || name == "state")) {
    known = true;
    for (size_t i = 0; i < jobs_.size(); ++i) {
      values[i] = name == "name" ? jobs_[i].job().name()
                                 : std::string(StateName(jobs_[i].state()));
    }
  }
  if (!known) {
    names.insert(names.end(), {"name", "state", "step", "loss", "best"});
    std::ranges::copy(ShownValues(), std::back_inserter(names));
    return absl::InvalidArgumentError(absl::StrCat(
        "--sort ", Quoted(name),
        ": these jobs have no such result, nor differ in such a setting; give "
        "one of ",
        Printable(absl::StrJoin(names, ", "))));
  }
  return values;
}

absl::Status Comparison::Sort(const std::string& name, bool descending) {
  VLA_ASSIGN_OR_RETURN(std::vector<Json> values, ValuesToSort(name));
  std::ranges::transform(values, values.begin(), SortKey);
  std::vector<size_t> order(jobs_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    if (values[a].is_null() || values[b].is_null()) return !values[a].is_null();
    return descending ? values[b] < values[a] : values[a] < values[b];
  });
  std::vector<v1::JobStatus> unsorted = std::exchange(jobs_, {});
  for (const size_t i : order) jobs_.push_back(std::move(unsorted[i]));
  Gather();
  return absl::OkStatus();
}

std::vector<Comparison::Fact> Comparison::SettingFacts(bool short_keys) const {
  const std::vector<std::string> keys =
      short_keys ? ShortKeysOf(settings_) : KeysOf(settings_);
  std::vector<Fact> facts;
  for (size_t i = 0; i < keys.size(); ++i) {
    Fact fact = {keys[i], {}};
    for (const Json& value : settings_[i].values)
      fact.cells.push_back(Printable(SettingText(value)));
    if (!all_) CutLongCells(fact.cells);
    facts.push_back(std::move(fact));
  }
  return facts;
}

// Beyond the step, the loss and the best, which have forms of their own.
std::vector<std::string> Comparison::ShownValues() const {
  std::vector<std::string> names;
  std::set<std::string> seen = {"", "step", "loss", "best"};
  const auto add = [&](const std::string& name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  add(sorted_by_);
  for (const v1::JobStatus& job : jobs_)
    std::ranges::for_each(MainValuesOf(job), add);
  if (!all_) return names;
  for (const auto& results : results_) {
    for (const auto& [name, value] : results) add(name);
  }
  return names;
}

std::vector<Comparison::Fact> Comparison::ResultFacts() const {
  std::vector<Fact> facts;
  const auto add = [&](const std::string& name, const auto& cell_of) {
    Fact fact = {name, {}};
    for (size_t i = 0; i < jobs_.size(); ++i) fact.cells.push_back(cell_of(i));
    if (std::ranges::count(fact.cells, "-") < std::ssize(jobs_))
      facts.push_back(std::move(fact));
  };
  const auto add_value = [&](const std::string& name) {
    add(name, [&](size_t i) -> std::string {
      const auto result = results_[i].find(name);
      if (result == results_[i].end()) return "-";
      return IsStepOfSuite(jobs_[i], name)
                 ? absl::StrFormat("%.0f", result->second)
                 : FormatNumber(result->second);
    });
  };
  add("state", [&](size_t i) { return StateName(jobs_[i].state()); });
  add("step", [&](size_t i) { return Steps(jobs_[i]); });
  add_value("loss");
  add("best", [&](size_t i) -> std::string {
    const v1::JobStatus& job = jobs_[i];
    if (!job.has_best()) return "-";
    return absl::StrCat(job.job().evaluation().best().metric(), " ",
                        FormatNumber(job.best().value()), " at ",
                        job.best().step());
  });
  std::ranges::for_each(ShownValues(), add_value);
  return facts;
}

std::string Comparison::JobsAsColumns() const {
  Table table;
  const auto add = [&](Fact fact) {
    fact.cells.insert(fact.cells.begin(), fact.name);
    table.Add(std::move(fact.cells));
  };
  Fact ids = {"id", {}};
  Fact names = {"name", {}};
  for (const v1::JobStatus& job : jobs_) {
    ids.cells.push_back(job.id());
    names.cells.push_back(job.job().name());
  }
  add(ids);
  add(names);
  if (!settings_.empty()) table.Add({});
  std::ranges::for_each(SettingFacts(/*short_keys=*/false), add);
  table.Add({});
  std::ranges::for_each(ResultFacts(), add);
  return table.TakeText();
}

std::string Comparison::JobsAsRows(std::optional<size_t> columns) const {
  Fact ids = {"id", {}};
  Fact names = {"name", {}};
  bool names_tell_more = false;
  for (const v1::JobStatus& job : jobs_) {
    ids.cells.push_back(job.id());
    names.cells.push_back(job.job().name());
    // Those of one sweep only repeat its settings.
    names_tell_more |= !job.job().has_group() ||
                       job.job().group() != jobs_[0].job().group() ||
                       !absl::StrContains(job.job().name(), '=');
  }
  std::vector<Fact> facts = SettingFacts(/*short_keys=*/true);
  const std::vector<Fact> results = ResultFacts();
  facts.insert(facts.size() > kMaxLeadingSettings ? facts.begin() : facts.end(),
               results.begin(), results.end());
  if (names_tell_more || all_) facts.insert(facts.begin(), names);

  const auto text_of = [&](const std::vector<Fact>& block) {
    Table table;
    for (size_t line = 0; line <= jobs_.size(); ++line) {
      Table::Row row;
      for (const Fact& fact : block)
        row.push_back(line == 0 ? fact.name : fact.cells[line - 1]);
      table.Add(std::move(row));
    }
    return table.TakeText();
  };
  std::string text;
  std::vector<Fact> block = {ids};
  for (const Fact& fact : facts) {
    block.push_back(fact);
    if (columns && block.size() > 2 && WidestLine(text_of(block)) > *columns) {
      block.pop_back();
      text += text_of(block) + "\n";
      block = {ids, fact};
    }
  }
  return text + text_of(block);
}

std::string Comparison::Text(std::optional<size_t> columns) const {
  std::string text = jobs_.size() <= kMaxJobsAsColumns ? JobsAsColumns() : "";
  if (text.empty() || (columns && WidestLine(text) > *columns))
    text = JobsAsRows(columns);
  if (jobs_.size() > 1 && settings_.empty())
    text += "\nThe jobs have the same settings.\n";
  return text;
}

void Comparison::PrintAsJson() const {
  JsonList list;
  for (size_t i = 0; i < jobs_.size(); ++i) {
    Json json = AsJson(jobs_[i]);
    json["settings"] = Json::object();
    for (const Difference& setting : settings_)
      json["settings"][setting.key] = setting.values[i];
    json["results"] = results_[i];
    list.Add(json);
  }
  list.Close();
}

absl::Status CompareCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(Selection selection, SelectJobs(client, options));
  Comparison comparison(std::move(selection.jobs), options.all);
  if (!options.sort.empty())
    VLA_RETURN_IF_ERROR(comparison.Sort(options.sort, options.descending));
  if (options.json) {
    comparison.PrintAsJson();
  } else {
    std::cout << comparison.Text(TerminalColumns(stdout));
  }
  return absl::OkStatus();
}

}  // namespace vla
