#include "server/store/summaries.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "nlohmann/json.hpp"
#include "server/store/unreported.h"

namespace vla {
namespace {

// Part of the database's format.
constexpr auto kSpans =
    std::to_array<int64_t>({16, 256, 4096, 65'536, 1'048'576});

// Joins steps and smaller blocks, which come in order, into blocks of one span.
class BlockJoiner {
 public:
  using Visitor = absl::FunctionRef<void(int64_t, const v1::StepSummary&)>;

  BlockJoiner(int64_t span, Visitor visit) : span_(span), visit_(visit) {}

  // What is added next belongs to the block of `step`.
  void MoveTo(int64_t step) {
    if (step <= end_) return;
    Flush();
    end_ = ((step - 1) / span_ + 1) * span_;
  }

  void Add(const v1::MetricSummary& part) {
    auto place = places_.find(part.name());
    if (place == places_.end()) {
      if (block_.metrics_size() == kMaxSummarizedMetrics) return;
      places_.emplace(part.name(), block_.metrics_size());
      *block_.add_metrics() = part;
      return;
    }
    v1::MetricSummary& whole = *block_.mutable_metrics(place->second);
    whole.set_last_step(part.last_step());
    whole.set_not_finite(whole.not_finite() + part.not_finite());
    if (part.count() == 0) return;
    const bool first = whole.count() == 0;
    whole.set_min(first ? part.min() : std::min(whole.min(), part.min()));
    whole.set_max(first ? part.max() : std::max(whole.max(), part.max()));
    whole.set_sum(whole.sum() + part.sum());
    whole.set_count(whole.count() + part.count());
  }

  void Add(std::string_view name, int64_t step, double value) {
    if (!IsReported(value)) return;
    const bool finite = std::isfinite(value);
    single_.set_name(name);
    single_.set_first_step(step);
    single_.set_last_step(step);
    single_.set_count(finite ? 1 : 0);
    single_.set_not_finite(finite ? 0 : 1);
    single_.set_sum(finite ? value : 0);
    single_.set_min(single_.sum());
    single_.set_max(single_.sum());
    Add(single_);
  }

  void Flush() {
    if (!block_.metrics().empty()) visit_(end_, block_);
    block_.Clear();
    places_.clear();
  }

 private:
  int64_t span_;
  Visitor visit_;
  int64_t end_ = 0;
  v1::StepSummary block_;
  absl::flat_hash_map<std::string, int> places_;
  // Kept for its memory.
  v1::MetricSummary single_;
};

absl::Status JoinSteps(Sqlite& database, std::string_view job_id, int64_t after,
                       int64_t last, BlockJoiner& joiner) {
  v1::Step numbers;
  return database.Query(
      absl::StrCat("SELECT step, values_json, ", kStepNumberColumns,
                   " FROM steps WHERE job_id = ? AND step > ? AND step <= ? "
                   "ORDER BY step"),
      {job_id, after, last}, [&](const Sqlite::Row& row) {
        const int64_t step = row.Integer(0);
        joiner.MoveTo(step);
        ReadStepNumbers(row, 2, numbers);
        joiner.Add("epoch", step, numbers.epoch());
        joiner.Add("loss", step, numbers.loss());
        joiner.Add("grad_norm", step, numbers.grad_norm());
        joiner.Add("lr", step, numbers.lr());
        const auto values = nlohmann::json::parse(row.Bytes(1), nullptr, false);
        for (const auto& [name, value] : values.items()) {
          joiner.Add(name, step,
                     value.is_number()
                         ? value.get<double>()
                         : std::numeric_limits<double>::quiet_NaN());
        }
      });
}

// Takes the largest stored blocks up to `largest_span`, and finer ones for what
// follows them.
absl::Status JoinBlocks(Sqlite& database, std::string_view job_id,
                        BlockRange range, int64_t largest_span,
                        BlockJoiner::Visitor visit) {
  BlockJoiner joiner(range.span, visit);
  v1::StepSummary stored;
  bool whole = true;
  for (const int64_t span : kSpans | std::views::reverse) {
    if (span > largest_span) continue;
    VLA_RETURN_IF_ERROR(database.Query(
        "SELECT last_step, record FROM step_summaries WHERE job_id = ? AND "
        "span = ? AND last_step > ? AND last_step <= ? ORDER BY last_step",
        {job_id, span, range.after, range.last}, [&](const Sqlite::Row& row) {
          range.after = row.Integer(0);
          joiner.MoveTo(range.after);
          whole &= stored.ParseFromString(row.Bytes(1));
          for (const v1::MetricSummary& metric : stored.metrics())
            joiner.Add(metric);
        }));
  }
  VLA_RETURN_IF_ERROR(
      JoinSteps(database, job_id, range.after, range.last, joiner));
  joiner.Flush();
  if (whole) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      database.path().string(), " holds a damaged summary of job ", job_id,
      ". Stop the coordinator, and empty the table step_summaries."));
}

}  // namespace

absl::StatusOr<int64_t> LastStoredStep(Sqlite& database,
                                       std::string_view job_id) {
  int64_t last = 0;
  VLA_RETURN_IF_ERROR(
      database.Query("SELECT max(step) FROM steps WHERE job_id = ?", {job_id},
                     [&](const Sqlite::Row& row) { last = row.Integer(0); }));
  return last;
}

absl::Status ExtendSummaries(Sqlite& database, std::string_view job_id) {
  VLA_ASSIGN_OR_RETURN(const int64_t last, LastStoredStep(database, job_id));
  for (const int64_t span : kSpans) {
    BlockRange range = {0, (last - 1) / span * span, span};
    VLA_RETURN_IF_ERROR(database.Query(
        "SELECT max(last_step) FROM step_summaries WHERE job_id = ? AND span = "
        "?",
        {job_id, span},
        [&](const Sqlite::Row& row) { range.after = row.Integer(0); }));
    // A larger block ends only where a smaller one does.
    if (range.after >= range.last) break;
    absl::Status written;
    VLA_RETURN_IF_ERROR(JoinBlocks(
        database, job_id, range, span - 1,
        [&](int64_t end, const v1::StepSummary& block) {
          if (!written.ok()) return;
          written = database.Run(
              "INSERT INTO step_summaries VALUES (?, ?, ?, ?)",
              {job_id, span, end, Sqlite::Blob{block.SerializeAsString()}});
        }));
    VLA_RETURN_IF_ERROR(written);
  }
  return absl::OkStatus();
}

absl::Status RewindSummaries(Sqlite& database, std::string_view job_id,
                             int64_t step) {
  for (const int64_t span : kSpans) {
    VLA_RETURN_IF_ERROR(
        database.Run("DELETE FROM step_summaries WHERE job_id = ? AND span = ? "
                     "AND last_step >= ?",
                     {job_id, span, step}));
  }
  return absl::OkStatus();
}

absl::Status SummarizeSteps(
    Sqlite& database, std::string_view job_id, const BlockRange& range,
    absl::FunctionRef<void(int64_t end, const v1::StepSummary&)> visit) {
  return JoinBlocks(database, job_id, range, range.span, visit);
}

}  // namespace vla
