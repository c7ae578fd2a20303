// events, logs, metrics and checkpoints.
#include <algorithm>
#include <iostream>
#include <set>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/pages.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

using Stub = Client::Stub;

absl::Status ListEpochs(Client& client, const Options& options) {
  Listing listing(options.json, {"EPOCH", "LAST STEP", "MEAN LOSS"},
                  "No epoch is finished.");
  v1::HistoryRequest request = RequestFor(options.job);
  VLA_RETURN_IF_ERROR(
      ForEach(client, &Stub::ListEpochs, &v1::ListEpochsResponse::epochs,
              &v1::Epoch::number, request, [&](const v1::Epoch& epoch) {
                listing.Add(epoch, {absl::StrCat(epoch.number()),
                                    absl::StrCat(epoch.last_step()),
                                    FormatNumber(epoch.mean_loss())});
              }));
  listing.Close();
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
  if (options.epochs) return ListEpochs(client, options);
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job, client.GetJob(options.job));
  v1::HistoryRequest request = RequestFor(job.id());
  if (options.last) request.set_after(job.step() - *options.last);

  Listing listing(options.json, {}, "No step is finished.");
  // The phases' times would make the table too wide; --json has them.
  std::set<std::string> names;
  const auto add = [&](const v1::Step& step) {
    if (listing.empty()) {
      for (const auto& [name, value] : step.values()) {
        if (!name.ends_with("_seconds")) names.insert(name);
      }
      Table::Row header = {"STEP", "EPOCH", "LOSS", "GRAD_NORM", "LR"};
      for (const std::string& name : names)
        header.push_back(absl::AsciiStrToUpper(name));
      listing.SetHeader(header);
    }
    Table::Row row = {absl::StrCat(step.step()),
                      absl::StrFormat("%.3f", step.epoch()),
                      FormatNumber(step.loss()), FormatNumber(step.grad_norm()),
                      absl::StrFormat("%.2e", step.lr())};
    for (const std::string& name : names) {
      row.push_back(step.values().contains(name)
                        ? FormatNumber(step.values().at(name))
                        : "");
    }
    listing.Add(step, row);
  };
  VLA_RETURN_IF_ERROR(ForEach(client, &Stub::ListSteps,
                              &v1::ListStepsResponse::steps, &v1::Step::step,
                              request, add));
  listing.Close();
  return absl::OkStatus();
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
