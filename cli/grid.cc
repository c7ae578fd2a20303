#include "cli/grid.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/content_cache.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/differences.h"
#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "common/job/schema.h"
#include "utf8_validity.h"

namespace vla {
namespace {

struct Axis {
  std::string key;
  std::vector<std::string> values;
};

bool IsQuote(char letter) { return letter == '"' || letter == '\''; }

// Takes a value in quotes off `text`. A quote in it is written twice.
absl::StatusOr<std::string> TakeQuotedValue(std::string_view& text) {
  const std::string_view quote = text.substr(0, 1);
  std::string value;
  while (true) {
    const size_t end = text.find(quote, 1);
    if (end == std::string_view::npos)
      return absl::InvalidArgumentError("a quote is not closed");
    value += text.substr(1, end - 1);
    text.remove_prefix(end + 1);
    if (!text.starts_with(quote)) break;
    value += quote;
  }
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.empty() || text[0] == ',') return value;
  return absl::InvalidArgumentError("expected a comma after the closing quote");
}

// Takes all before the first comma outside brackets off `text`. Within
// brackets, quotes are YAML's.
absl::StatusOr<std::string> TakePlainValue(std::string_view& text) {
  int depth = 0;
  char quote = 0;
  char before = 0;
  size_t end = 0;
  for (; end < text.size() && (depth > 0 || text[end] != ','); ++end) {
    const char letter = text[end];
    if (quote == '"' && letter == '\\') {
      ++end;
    } else if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if (depth > 0 && IsQuote(letter) &&
               absl::StrContains("[{,:'", before)) {
      quote = letter;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (depth > 0 && (letter == ']' || letter == '}')) {
      --depth;
    }
    if (letter != ' ') before = letter;
  }
  if (depth > 0) {
    return absl::InvalidArgumentError(
        "a bracket is not closed; close it, or put the value in quotes");
  }
  std::string value(absl::StripAsciiWhitespace(text.substr(0, end)));
  text.remove_prefix(end);
  if (!value.empty()) return value;
  return absl::InvalidArgumentError(
      "a value is missing; remove the comma, or write \"\" for an empty text");
}

// Spelt as the schema does.
std::string AssignedKey(std::string_view assignment) {
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(assignment.substr(0, assignment.find('='))),
      {{"-", "_"}});
}

// False for a list, and for a key that the job's reader will refuse.
bool TakesOneValue(std::string_view key) {
  const Section* section = v1::Job::descriptor();
  bool is_list = false;
  for (const std::string_view name : absl::StrSplit(key, '.')) {
    // An index follows a list.
    if (std::exchange(is_list, false)) continue;
    const Field* field = section ? FindField(*section, name) : nullptr;
    if (field == nullptr) return false;
    section = field->message_type();
    is_list = field->is_repeated();
  }
  return !is_list;
}

absl::StatusOr<Axis> ParseAxis(std::string_view text) {
  Axis axis = {AssignedKey(text), {}};
  if (axis.key.size() + 1 >= text.size()) {
    return absl::InvalidArgumentError(
        "expected KEY=A,B,C, such as train.seed=0,1,2");
  }
  if (axis.key == "name" || axis.key == "group") {
    return absl::InvalidArgumentError(
        "a sweep names its jobs itself, and has one group; sweep a setting");
  }
  bool quoted = false;
  // What remains starts with the "=", and later with a comma.
  for (text.remove_prefix(axis.key.size()); !text.empty();) {
    text = absl::StripLeadingAsciiWhitespace(text.substr(1));
    quoted = !text.empty() && IsQuote(text[0]);
    VLA_ASSIGN_OR_RETURN(axis.values.emplace_back(),
                         quoted ? TakeQuotedValue(text) : TakePlainValue(text));
  }
  const std::string& first = axis.values[0];
  if (axis.values.size() == 1 && !quoted && first.starts_with('[') &&
      first.ends_with(']') && TakesOneValue(axis.key)) {
    return absl::InvalidArgumentError(Printable(
        absl::StrCat("this key takes no list; write ", axis.key, "=",
                     first.substr(1, first.size() - 2), " without brackets")));
  }
  return axis;
}

absl::StatusOr<std::vector<Axis>> ParseAxes(
    const std::vector<std::string>& sweeps,
    const std::vector<std::string>& overrides) {
  std::set<std::string> keys;
  for (const std::string& assignment : overrides)
    keys.insert(AssignedKey(assignment));
  std::vector<Axis> axes;
  std::vector<size_t> sizes;
  double jobs = 1;
  for (const std::string& sweep : sweeps) {
    const std::string where = "--sweep " + Quoted(sweep);
    VLA_ASSIGN_OR_RETURN(Axis axis, WithContext(ParseAxis(sweep), where));
    if (!keys.insert(axis.key).second) {
      return absl::InvalidArgumentError(
          where + ": another --sweep or --set has this key; keep one");
    }
    sizes.push_back(axis.values.size());
    jobs *= static_cast<double>(sizes.back());
    axes.push_back(std::move(axis));
  }
  if (jobs <= kMaxSweepJobs) return axes;
  return absl::InvalidArgumentError(absl::StrCat(
      "the sweep has ", absl::StrJoin(sizes, " x "), " jobs, and the limit is ",
      kMaxSweepJobs, "; submit it in parts, with the same --group"));
}

// Whether `overrides` would change or bring back a value of the swept `job`.
bool Undoes(const v1::Job& job, const std::vector<Axis>& axes,
            const std::vector<std::string>& overrides) {
  const auto swept = ReviseJob(job, {}, fs::current_path());
  const auto restored = ReviseJob(job, overrides, fs::current_path());
  if (!swept.ok() || !restored.ok()) {
    // A sweep may complete a section that --set began.
    return std::ranges::none_of(axes, [&](const Axis& axis) {
      return std::ranges::any_of(overrides, [&](const std::string& assignment) {
        return axis.key.starts_with(AssignedKey(assignment) + ".");
      });
    });
  }
  const auto kept = SettingsOf(*swept);
  return std::ranges::any_of(SettingsOf(*restored), [&](const auto& setting) {
    const auto& [key, value] = setting;
    // Its default is the job file's folder, which a revision does not know.
    if (key.ends_with(".working_dir") &&
        !absl::StrContains(overrides[0], "working_dir"))
      return false;
    return !kept.contains(key) || kept.at(key) != value;
  });
}

// The keys alone do not tell: sections merge, and epochs displace steps.
absl::Status CheckOverridesHold(const v1::Job& job,
                                const std::vector<Axis>& axes,
                                const std::vector<std::string>& overrides) {
  // Each with the later ones, which may rightly change what it gave.
  for (auto first = overrides.end(); first != overrides.begin();) {
    --first;
    if (Undoes(job, axes, {first, overrides.end()})) {
      return absl::InvalidArgumentError(
          absl::StrCat("it overwrites --set ", Quoted(*first), "; keep one"));
    }
  }
  return absl::OkStatus();
}

// The words of `text`, joined by `glue`. They have only letters, digits and
// `also`.
std::string JoinWords(std::string_view text, std::string_view also,
                      std::string_view glue) {
  std::string spaced(text);
  std::ranges::replace_if(
      spaced,
      [&](char c) {
        return !absl::ascii_isalnum(c) && !absl::StrContains(also, c);
      },
      ' ');
  return absl::StrJoin(absl::StrSplit(spaced, ' ', absl::SkipEmpty()), glue);
}

// Unlike a place in the sweep, it stays when values are added.
std::string Mark(std::string_view text) {
  return ContentKey().With(text).Hex().substr(0, 6);
}

// Short, distinct, and safe in a shell. Of a path, its last part.
std::vector<std::string> ValueLabels(const Axis& axis) {
  constexpr size_t kMaxLabelBytes = 24;
  std::vector<std::string> labels;
  for (std::string_view value : axis.values) {
    value = absl::StripSuffix(value, "/");
    labels.push_back(JoinWords(value.substr(value.rfind('/') + 1), ".+-_", "_")
                         .substr(0, kMaxLabelBytes));
  }
  const std::multiset<std::string> plain(labels.begin(), labels.end());
  for (size_t i = 0; i < labels.size(); ++i) {
    std::string& label = labels[i];
    if (label.empty() || plain.count(label) > 1)
      absl::StrAppend(&label, label.empty() ? "" : "_", Mark(axis.values[i]));
  }
  return labels;
}

// For each point, an entry of each list. The last list varies fastest.
std::vector<std::vector<std::string>> Combinations(
    const std::vector<Axis>& axes) {
  std::vector<std::vector<std::string>> points(1);
  for (const Axis& axis : axes) {
    for (const std::vector<std::string>& start : std::exchange(points, {})) {
      for (const std::string& value : axis.values)
        points.emplace_back(start).push_back(axis.key + "=" + value);
    }
  }
  return points;
}

// For each point, such as {"lr=1e-3", "seed=0"}.
std::vector<std::vector<std::string>> PointLabels(std::vector<Axis> axes) {
  std::vector<std::string> keys(axes.size());
  std::ranges::transform(axes, keys.begin(), &Axis::key);
  keys = ShortKeys(keys);
  for (size_t i = 0; i < axes.size(); ++i)
    axes[i] = {keys[i], ValueLabels(axes[i])};
  return Combinations(axes);
}

std::string PointName(std::string_view name,
                      const std::vector<std::string>& labels,
                      const ContentKey& key) {
  constexpr size_t kMaxPointNameBytes = 120;
  std::string whole = absl::StrCat(name, "-", absl::StrJoin(labels, ","));
  if (whole.size() <= kMaxPointNameBytes) return whole;
  whole.resize(kMaxPointNameBytes);
  whole.resize(utf8_range::SpanStructurallyValid(whole));
  return absl::StrCat(whole, "-", key.Hex().substr(0, 6));
}

std::string DefaultGroup(std::string_view name, const ContentKey& sweep) {
  const std::string stem = JoinWords(name, "_", "-").substr(0, 40);
  return absl::StrCat(stem, stem.empty() ? "" : "-", "sweep-",
                      sweep.Hex().substr(0, 6));
}

}  // namespace

absl::StatusOr<std::vector<GridPoint>> ReadGrid(
    const fs::path& job_file, const std::vector<std::string>& overrides,
    const std::vector<std::string>& sweeps, const std::string& submission_key) {
  VLA_ASSIGN_OR_RETURN(const auto axes, ParseAxes(sweeps, overrides));
  const auto assignments = Combinations(axes);
  VLA_ASSIGN_OR_RETURN(std::vector<v1::Job> jobs,
                       ReadJobVariants(job_file, overrides, assignments));
  const auto labels = PointLabels(axes);
  const ContentKey sweep = ContentKey().With(submission_key);

  std::vector<GridPoint> points(jobs.size());
  std::map<ContentKey, size_t> first_with_settings;
  for (size_t i = 0; i < jobs.size(); ++i) {
    v1::Job& job = jobs[i];
    GridPoint& point = points[i];
    point.description = Printable(absl::StrJoin(assignments[i], " "));
    VLA_RETURN_IF_ERROR(WithContext(CheckOverridesHold(job, axes, overrides),
                                    "--sweep " + point.description));
    const ContentKey key = sweep.With(WithDefaults(job).SerializeAsString());
    if (const auto [first, is_new] = first_with_settings.emplace(key, i);
        !is_new) {
      return absl::InvalidArgumentError(absl::StrCat(
          "--sweep: ", points[first->second].description, " and ",
          point.description,
          " give the same job; remove one, or sweep train.seed for repeats"));
    }
    if (!job.has_group()) job.set_group(DefaultGroup(job.name(), sweep));
    job.set_name(PointName(job.name(), labels[i], key));
    point.request.set_submission_key(key.Hex());
    // A job that has the key is this point, even with another name or PATH.
    point.request.set_key_suffices(true);
    *point.request.mutable_job() = std::move(job);
  }
  return points;
}

}  // namespace vla
