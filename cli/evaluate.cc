// eval and evals.
#include <iostream>
#include <map>
#include <string>

#include "absl/time/clock.h"
#include "cli/checkpoint_choice.h"
#include "cli/follow.h"
#include "cli/listing.h"
#include "cli/pages.h"
#include "cli/progress.h"
#include "common/base/text.h"
#include "common/job/job_state.h"

namespace vla {
namespace {

absl::StatusOr<v1::Evaluation> AwaitEnd(Client& client, const std::string& job,
                                        v1::Evaluation evaluation, bool quiet) {
  SayOnInterrupt(absl::StrCat("The evaluation goes on. `vlactl evals ", job,
                              "` shows its result."));
  v1::HistoryRequest request = RequestFor(job);
  request.set_after(evaluation.id() - 1);
  std::string said;
  while (!HasEnded(evaluation.state())) {
    if (const std::string news = DescribeResult(evaluation);
        !quiet && news != std::exchange(said, news)) {
      std::cerr << "Evaluation " << evaluation.id() << " is " << Printable(news)
                << ".\n";
    }
    absl::SleepFor(absl::Milliseconds(200));
    VLA_ASSIGN_OR_RETURN(
        const auto page,
        client.Call(&Client::Stub::ListEvaluations, request, kWatchPatience));
    if (page.evaluations().empty())
      return absl::NotFoundError(
          "the coordinator no longer knows the evaluation");
    evaluation = page.evaluations(0);
  }
  return evaluation;
}

void PrintResult(const v1::Evaluation& evaluation) {
  std::cout << evaluation.suite() << " at step " << evaluation.step() << ":\n";
  const auto& values = evaluation.result().values();
  Table table;
  for (const auto& [name, value] : std::map(values.begin(), values.end()))
    table.Add({"", name, FormatNumber(value)});
  table.Flush();
  for (const std::string& name : evaluation.result().media())
    std::cout << Printable(evaluation.folder() + "/" + name) << '\n';
}

}  // namespace

absl::Status EvalCommand(Client& client, const Options& options) {
  v1::EvaluationRequest request;
  VLA_ASSIGN_OR_RETURN(*request.mutable_checkpoint(),
                       ParseCheckpointChoice(options.checkpoint));
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job, client.GetJob(options.job));
  request.set_job(job.id());
  request.set_suite(Printable(options.suite));
  VLA_ASSIGN_OR_RETURN(v1::Evaluation evaluation,
                       client.Call(&Client::Stub::RequestEvaluation, request));
  if (options.wait) {
    VLA_ASSIGN_OR_RETURN(evaluation,
                         AwaitEnd(client, job.id(), evaluation, options.json));
  }
  const bool succeeded = evaluation.state() == v1::Evaluation::STATE_SUCCEEDED;
  if (options.json) {
    PrintJson(AsJson(evaluation));
  } else if (!options.wait) {
    std::cout << "Asked for evaluation " << evaluation.id() << ": "
              << evaluation.suite() << " at "
              << (evaluation.has_step()
                      ? absl::StrCat("step ", evaluation.step())
                      : "the job's next step")
              << ". `vlactl evals " << job.id() << "` shows its result.\n";
  } else if (succeeded) {
    PrintResult(evaluation);
  }
  if (!options.wait || succeeded) return absl::OkStatus();
  return absl::AbortedError(
      absl::StrCat(evaluation.suite(), " ", StateName(evaluation.state()), ": ",
                   evaluation.error(),
                   evaluation.started_ms() == 0
                       ? ""
                       : absl::StrCat("\n`vlactl logs ", job.id(), " --eval ",
                                      evaluation.id(), "` shows its output")));
}

absl::Status CancelEvaluation(Client& client, const Options& options) {
  v1::CancelEvaluationRequest request;
  request.set_job(options.job);
  request.set_id(options.evaluation.value_or(0));
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job,
                       client.Call(&Client::Stub::CancelEvaluation, request));
  v1::Evaluation evaluation;
  evaluation.set_id(request.id());
  evaluation.set_state(v1::Evaluation::STATE_RUNNING);
  VLA_ASSIGN_OR_RETURN(evaluation,
                       AwaitEnd(client, job.id(), evaluation, /*quiet=*/true));
  if (options.json) {
    PrintJson(AsJson(evaluation));
  } else {
    std::cout << "Evaluation " << evaluation.id()
              << " has ended: " << StateName(evaluation.state()) << ".\n";
  }
  return absl::OkStatus();
}

absl::Status EvalsCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const v1::JobStatus job, client.GetJob(options.job));
  Listing listing(options.json, {"ID", "SUITE", "STEP", "STATE", "RESULT"},
                  options.after ? "No later evaluations."
                                : absl::StrCat("No evaluations. `vlactl eval ",
                                               job.id(), "` asks for one."));
  v1::HistoryRequest request = RequestFor(job.id(), options.after);
  bool has_media = false;
  VLA_RETURN_IF_ERROR(ForEach(
      client, &Client::Stub::ListEvaluations,
      &v1::ListEvaluationsResponse::evaluations, &v1::Evaluation::id, request,
      [&](const v1::Evaluation& evaluation) {
        has_media |= !evaluation.result().media().empty();
        const bool best =
            evaluation.has_step() && IsBest(job, evaluation.step());
        listing.Add(
            evaluation,
            {absl::StrCat(evaluation.id()), evaluation.suite(),
             evaluation.has_step()
                 ? absl::StrCat(evaluation.step(), best ? " (best)" : "")
                 : "",
             StateName(evaluation.state()), DescribeResult(evaluation)});
      }));
  listing.Close();
  if (has_media && !options.json) {
    std::cout << "\nPlots and videos are in " << Printable(job.checkpoint_dir())
              << "/evaluations. --json has every value.\n";
  }
  return absl::OkStatus();
}

}  // namespace vla
