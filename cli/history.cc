// events, logs, metrics and checkpoints.
#include <algorithm>
#include <deque>
#include <iostream>
#include <set>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/listing.h"
#include "cli/pages.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

using Stub = Client::Stub;

absl::Status ListEpochs(Client& client, const Options& options) {
  std::deque<v1::Epoch> epochs;
  v1::HistoryRequest request = RequestFor(options.job, options.after);
  VLA_RETURN_IF_ERROR(
      ForEach(client, &Stub::ListEpochs, &v1::ListEpochsResponse::epochs,
              &v1::Epoch::number, request, [&](const v1::Epoch& epoch) {
                epochs.push_back(epoch);
                if (options.last && std::ssize(epochs) > *options.last)
                  epochs.pop_front();
              }));
  if (options.csv) {
    PrintEpochsCsv(epochs, std::cout);
    return absl::OkStatus();
  }
  Listing listing(
      options.json, {"EPOCH", "LAST STEP", "MEAN LOSS"},
      options.after ? "No later epoch is finished." : "No epoch is finished.");
  for (const v1::Epoch& epoch : epochs) {
    listing.Add(epoch,
                {absl::StrCat(epoch.number()), absl::StrCat(epoch.last_step()),
                 FormatNumber(epoch.mean_loss())});
  }
  listing.Close();
  return absl::OkStatus();
}

absl::Status ForEachStep(Client& client, v1::HistoryRequest request,
                         absl::FunctionRef<void(const v1::Step&)> visit) {
  return ForEach(client, &Stub::ListSteps, &v1::ListStepsResponse::steps,
                 &v1::Step::step, request, visit);
}

// The step after which the job has recorded `count`, or all that it has.
absl::StatusOr<int64_t> StepBeforeLast(Client& client, const v1::JobStatus& job,
                                       int64_t count) {
  if (!job.job().has_command()) return job.step() - count;
  // A program of the user's need not report every step.
  v1::HistoryRequest request = RequestFor(job.id());
  for (int64_t after = job.step(), span = count; after >= 0;) {
    after = span > job.step() ? -1 : job.step() - span;
    span = 4 * (job.step() - after);
    request.set_after(after);
    std::vector<int64_t> steps;
    VLA_RETURN_IF_ERROR(ForEachStep(client, request, [&](const v1::Step& step) {
      steps.push_back(step.step());
    }));
    if (std::ssize(steps) >= count) return *(steps.end() - count) - 1;
  }
  return -1;
}

// The phases' times would make the table too wide; --json has them.
void AddColumnNames(const v1::Step& step, std::set<std::string>& names) {
  for (const auto& [name, value] : step.values()) {
    if (!name.ends_with("_seconds")) names.insert(name);
  }
}

Table::Row StepRow(const v1::Step& step, const std::set<std::string>& names) {
  const auto cell = [](double metric) {
    return IsReported(metric) ? FormatNumber(metric) : "";
  };
  Table::Row row = {
      absl::StrCat(step.step()), absl::StrFormat("%.3f", step.epoch()),
      cell(step.loss()), cell(step.grad_norm()),
      IsReported(step.lr()) ? absl::StrFormat("%.2e", step.lr()) : ""};
  for (const std::string& name : names) {
    const auto found = step.values().find(name);
    row.push_back(found == step.values().end() ? "" : cell(found->second));
  }
  return row;
}

absl::Status ListSteps(Client& client, const Options& options,
                       const v1::JobStatus& job, v1::HistoryRequest& request) {
  // The rows are printed as they come, so the first page and the last step
  // choose the columns.
  std::set<std::string> names;
  if (!options.json) {
    VLA_ASSIGN_OR_RETURN(const auto page,
                         client.Call(&Stub::ListSteps, request));
    for (const v1::Step& step : page.steps()) AddColumnNames(step, names);
    AddColumnNames(job.last_step(), names);
  }
  Table::Row header = {"STEP", "EPOCH", "LOSS", "GRAD_NORM", "LR"};
  for (const std::string& name : names)
    header.push_back(absl::AsciiStrToUpper(name));
  Listing listing(
      options.json, header,
      options.after ? "No later step is finished." : "No step is finished.");
  std::set<std::string> all_names = names;
  VLA_RETURN_IF_ERROR(ForEachStep(client, request, [&](const v1::Step& step) {
    AddColumnNames(step, all_names);
    listing.Add(step, StepRow(step, names));
  }));
  listing.Close();
  if (!options.json && all_names != names)
    std::cerr << "Some steps have further values, which --csv shows.\n";
  return absl::OkStatus();
}

}  // namespace

absl::Status EventsCommand(Client& client, const Options& options) {
  Listing listing(options.json, {"TIME", "ATTEMPT", "KIND", "MESSAGE"},
                  "No events.");
  v1::HistoryRequest request = RequestFor(options.job);
  VLA_RETURN_IF_ERROR(ForEach(
      client, &Stub::ListEvents, &v1::ListEventsResponse::events,
      &v1::Event::id, request, [&](const v1::Event& event) {
        listing.Add(event,
                    {FormatTime(event.time_ms()), absl::StrCat(event.attempt()),
                     event.kind(), event.message()});
      }));
  listing.Close();
  return absl::OkStatus();
}

absl::Status LogsCommand(Client& client, const Options& options) {
  JsonList list;
  bool any = false;
  const auto print = [&](const v1::LogLine& line) {
    if (options.rank && (line.evaluation() != 0 || line.rank() != options.rank))
      return;
    if (options.evaluation && line.evaluation() != options.evaluation) return;
    any = true;
    if (options.json) {
      list.Add(AsJson(line));
    } else {
      std::cout << FormatTime(line.time_ms())
                << (line.evaluation() != 0
                        ? absl::StrCat("  eval ", line.evaluation())
                        : absl::StrCat("  rank ", line.rank()))
                << "  " << Printable(line.text()) << '\n';
    }
  };
  v1::HistoryRequest request = RequestFor(options.job);
  while (true) {
    // Before the lines, so that none is missed at the job's end.
    VLA_ASSIGN_OR_RETURN(const v1::JobStatus job, client.GetJob(request.job()));
    request.set_job(job.id());
    VLA_RETURN_IF_ERROR(ForEach(client, &Stub::ListLogs,
                                &v1::ListLogsResponse::lines, &v1::LogLine::id,
                                request, print));
    const bool evaluating = std::ranges::any_of(
        job.evaluations(), [](const v1::Evaluation& evaluation) {
          return !HasEnded(evaluation.state());
        });
    if (!options.follow || (HasEnded(job.state()) && !evaluating)) break;
    std::cout.flush();
    absl::SleepFor(absl::Milliseconds(250));
  }
  if (options.json) list.Close();
  if (!any && !options.json) std::cerr << "There is no such output.\n";
  return absl::OkStatus();
}

absl::Status MetricsCommand(Client& client, const Options& options) {
  if (options.csv && options.json)
    return absl::InvalidArgumentError("give --csv or --json, but not both");
  if (options.epochs) return ListEpochs(client, options);
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job, client.GetJob(options.job));
  v1::HistoryRequest request = RequestFor(job.id(), options.after);
  if (options.last) {
    VLA_ASSIGN_OR_RETURN(const int64_t after,
                         StepBeforeLast(client, job, *options.last));
    request.set_after(after);
  }
  if (options.csv) {
    StepsCsv csv;
    VLA_RETURN_IF_ERROR(ForEachStep(
        client, request, [&](const v1::Step& step) { csv.Add(step); }));
    csv.Print(std::cout);
    return absl::OkStatus();
  }

  return ListSteps(client, options, job, request);
}

absl::Status CheckpointsCommand(Client& client, const Options& options) {
  Listing listing(options.json, {"STEP", "SIZE", "PATH"}, "No checkpoints.");
  v1::HistoryRequest request = RequestFor(options.job);
  VLA_RETURN_IF_ERROR(ForEach(
      client, &Stub::ListCheckpoints, &v1::ListCheckpointsResponse::checkpoints,
      &v1::Checkpoint::step, request, [&](const v1::Checkpoint& checkpoint) {
        listing.Add(checkpoint,
                    {absl::StrCat(checkpoint.step(),
                                  checkpoint.best() ? " (best)" : ""),
                     FormatBytes(checkpoint.bytes()), checkpoint.path()});
      }));
  listing.Close();
  return absl::OkStatus();
}

}  // namespace vla
