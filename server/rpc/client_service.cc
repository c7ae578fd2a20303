#include "server/rpc/client_service.h"

#include <algorithm>
#include <ranges>

#include "absl/time/clock.h"
#include "common/base/random.h"
#include "common/job/job_file.h"
#include "common/job/job_state.h"
#include "common/net/channel.h"
#include "google/protobuf/util/message_differencer.h"
#include "server/core/revision.h"
#include "server/rpc/access.h"
#include "server/rpc/passes.h"

namespace vla {
namespace {

// How soon a stream notices that its client has gone.
constexpr absl::Duration kCancelCheckInterval = absl::Milliseconds(100);
constexpr absl::Duration kLeastUpdateInterval = absl::Milliseconds(50);
constexpr size_t kJobPageBytes = 1 << 20;

// Random, so that jobs of different clusters can share an output_dir.
std::string UnusedJobId(const Coordinator& core) {
  while (true) {
    std::string id = "job-" + RandomHex(4);
    if (absl::IsNotFound(core.FindJob(id).status())) return id;
  }
}

v1::JobStatus BriefStatus(const v1::JobStatus& status) {
  v1::JobStatus brief;
  brief.set_id(status.id());
  brief.set_state(status.state());
  brief.mutable_job()->set_name(status.job().name());
  if (status.job().has_group())
    brief.mutable_job()->set_group(status.job().group());
  return brief;
}

}  // namespace

absl::Status ClientService::ReadStatus(const std::string& job,
                                       v1::JobStatus& status) const {
  if (const auto posted = driver_.board().Find(job)) {
    status = *posted;
    return absl::OkStatus();
  }
  // The core knows what to say about it.
  return driver_.Read([&](const Coordinator& core) -> absl::Status {
    VLA_ASSIGN_OR_RETURN(const JobMachine* found, core.FindJob(job));
    status = found->FullStatus();
    return absl::OkStatus();
  });
}

template <typename Page>
grpc::Status ClientService::ReadPage(const v1::HistoryRequest& request,
                                     Page& page) {
  v1::JobStatus job;
  absl::Status status = ReadStatus(request.job(), job);
  // A checkpoint may have step 0.
  const int64_t after = request.has_after() ? request.after() : -1;
  if (status.ok()) status = history_.Read(job.id(), after, page);
  if constexpr (std::is_same_v<Page, v1::ListCheckpointsResponse>) {
    for (v1::Checkpoint& checkpoint : *page.mutable_checkpoints()) {
      checkpoint.set_best(IsBest(job, checkpoint.step()));
    }
  }
  return ToGrpc(status);
}

absl::Status ClientService::UpdateJob(
    const std::string& job,
    absl::FunctionRef<absl::Status(JobMachine&)> update) {
  absl::Status status;
  driver_.Update([&](Coordinator& core) {
    const absl::StatusOr<JobMachine*> found = core.FindJob(job);
    status = found.ok() ? update(**found) : found.status();
  });
  return status;
}

absl::Status ClientService::ChangeJob(
    const Context& context, const std::string& job, v1::JobStatus& status,
    absl::FunctionRef<absl::Status(Coordinator&, JobMachine&)> change) {
  VLA_ASSIGN_OR_RETURN(const v1::Token caller, CallerOf(context, tokens_));
  absl::Status outcome;
  driver_.Update([&](Coordinator& core) {
    const absl::StatusOr<JobMachine*> found = core.FindJob(job);
    outcome =
        found.ok() ? MayChange(caller, (*found)->status()) : found.status();
    if (outcome.ok()) outcome = change(core, **found);
    if (outcome.ok()) status = (*found)->FullStatus();
  });
  return outcome;
}

grpc::Status ClientService::SubmitJob(Context* context,
                                      const v1::SubmitJobRequest* request,
                                      v1::JobStatus* response) {
  const absl::StatusOr<v1::Token> caller = CallerOf(*context, tokens_);
  if (!caller.ok()) return ToGrpc(caller.status());
  absl::StatusOr<std::string> id;
  driver_.Update([&](Coordinator& core) {
    id = core.Submit(*request, UnusedJobId(core), settings_.default_output_dir,
                     caller->name());
  });
  if (request->check_only()) return ToGrpc(id.status());
  return ToGrpc(id.ok() ? ReadStatus(*id, *response) : id.status());
}

grpc::Status ClientService::GetJob(Context* /*context*/,
                                   const v1::JobRequest* request,
                                   v1::JobStatus* response) {
  return ToGrpc(ReadStatus(request->job(), *response));
}

grpc::Status ClientService::ListJobs(Context* /*context*/,
                                     const v1::ListJobsRequest* request,
                                     v1::ListJobsResponse* response) {
  const int64_t offset = std::max<int64_t>(request->offset(), 0);
  const auto matches = [&word = request->matching()](const JobMachine& job) {
    const v1::Job& settings = job.status().job();
    return word.empty() || settings.name() == word || settings.group() == word;
  };
  driver_.Read([&](const Coordinator& core) {
    size_t bytes = 0;
    for (const JobMachine& job :
         core.jobs() | std::views::filter(matches) | std::views::drop(offset)) {
      v1::JobStatus& status = *response->add_jobs();
      status = request->brief() ? BriefStatus(job.status()) : job.FullStatus();
      bytes += status.ByteSizeLong();
      if (bytes > kJobPageBytes) break;
    }
  });
  return grpc::Status::OK;
}

grpc::Status ClientService::WatchJob(
    Context* context, const v1::HistoryRequest* request,
    grpc::ServerWriter<v1::JobUpdate>* writer) {
  return ToGrpc(Watch(*context, *request, *writer));
}

absl::Status ClientService::Watch(Context& context,
                                  const v1::HistoryRequest& request,
                                  grpc::ServerWriter<v1::JobUpdate>& writer) {
  std::string job = request.job();
  int64_t last_event = request.after();
  v1::JobStatus sent;
  while (!context.IsCancelled()) {
    VLA_RETURN_IF_ERROR(CallerOf(context, tokens_).status());
    const int64_t version = driver_.version();
    v1::JobUpdate update;
    VLA_RETURN_IF_ERROR(ReadStatus(job, *update.mutable_status()));
    job = update.status().id();
    // After the status, so that a job's end comes with all of its events.
    v1::ListEventsResponse page;
    VLA_RETURN_IF_ERROR(history_.Read(job, last_event, page));
    update.mutable_events()->Swap(page.mutable_events());

    if (!update.events().empty()) {
      last_event = update.events().rbegin()->id();
    } else if (google::protobuf::util::MessageDifferencer::Equals(
                   update.status(), sent)) {
      if (HasEnded(sent.state())) return absl::OkStatus();
      driver_.WaitForChange(version, kCancelCheckInterval);
      // On a busy cluster, some other job has always changed.
      absl::SleepFor(kLeastUpdateInterval / 5);
      continue;
    }
    if (!writer.Write(update)) break;
    sent = update.status();
    // A NaN loss makes a status differ from itself.
    if (update.events().empty() && HasEnded(sent.state())) {
      return absl::OkStatus();
    }
    if (update.events().empty()) absl::SleepFor(kLeastUpdateInterval);
  }
  return absl::CancelledError();
}

grpc::Status ClientService::CancelJob(Context* context,
                                      const v1::JobRequest* request,
                                      v1::JobStatus* response) {
  return ToGrpc(
      ChangeJob(*context, request->job(), *response,
                [](Coordinator&, JobMachine& job) { return job.Cancel(); }));
}

grpc::Status ClientService::PauseJob(Context* context,
                                     const v1::JobRequest* request,
                                     v1::JobStatus* response) {
  return ToGrpc(
      ChangeJob(*context, request->job(), *response,
                [](Coordinator&, JobMachine& job) { return job.Pause(); }));
}

grpc::Status ClientService::RemoveJob(Context* context,
                                      const v1::JobRequest* request,
                                      v1::JobStatus* response) {
  return ToGrpc(ChangeJob(
      *context, request->job(), *response,
      [](Coordinator& core, JobMachine& job) { return core.Remove(job); }));
}

grpc::Status ClientService::ResumeJob(Context* context,
                                      const v1::ResumeJobRequest* request,
                                      v1::ResumeJobResponse* response) {
  return ToGrpc(Resume(*context, *request, *response));
}

absl::Status ClientService::Resume(const Context& context,
                                   const v1::ResumeJobRequest& request,
                                   v1::ResumeJobResponse& response) {
  v1::JobRecord seen;
  VLA_RETURN_IF_ERROR(
      driver_.Read([&](const Coordinator& core) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(const JobMachine* job,
                             core.FindJob(request.job()));
        seen = job->record();
        return absl::OkStatus();
      }));
  // Here, because resolving paths reads the disk, which the core must not.
  VLA_ASSIGN_OR_RETURN(
      const v1::Job given,
      ReviseJob(GivenJob(seen),
                {request.overrides().begin(), request.overrides().end()},
                request.working_dir()));
  VLA_ASSIGN_OR_RETURN(const v1::Token caller, CallerOf(context, tokens_));
  VLA_RETURN_IF_ERROR(MayRevise(caller, seen.status(), GivenJob(seen), given));
  VLA_RETURN_IF_ERROR(ChangeJob(
      context, seen.status().id(), *response.mutable_status(),
      [&](Coordinator& core, JobMachine& job) -> absl::Status {
        if (job.record().resumed_sequence() != seen.resumed_sequence())
          return absl::AbortedError("somebody else has just resumed the job");
        VLA_ASSIGN_OR_RETURN(const std::vector<std::string> notes,
                             core.Resume(job, given));
        response.mutable_notes()->Add(notes.begin(), notes.end());
        return absl::OkStatus();
      }));
  return ReadStatus(seen.status().id(), *response.mutable_status());
}

grpc::Status ClientService::ListSteps(Context* /*context*/,
                                      const v1::HistoryRequest* request,
                                      v1::ListStepsResponse* response) {
  return ReadPage(*request, *response);
}

grpc::Status ClientService::ListEpochs(Context* /*context*/,
                                       const v1::HistoryRequest* request,
                                       v1::ListEpochsResponse* response) {
  return ReadPage(*request, *response);
}

grpc::Status ClientService::ListEvents(Context* /*context*/,
                                       const v1::HistoryRequest* request,
                                       v1::ListEventsResponse* response) {
  return ReadPage(*request, *response);
}

grpc::Status ClientService::ListLogs(Context* /*context*/,
                                     const v1::HistoryRequest* request,
                                     v1::ListLogsResponse* response) {
  return ReadPage(*request, *response);
}

grpc::Status ClientService::ListCheckpoints(
    Context* /*context*/, const v1::HistoryRequest* request,
    v1::ListCheckpointsResponse* response) {
  return ReadPage(*request, *response);
}

grpc::Status ClientService::RequestEvaluation(
    Context* context, const v1::EvaluationRequest* request,
    v1::Evaluation* response) {
  v1::JobStatus unused;
  return ToGrpc(ChangeJob(*context, request->job(), unused,
                          [&](Coordinator&, JobMachine& job) -> absl::Status {
                            VLA_ASSIGN_OR_RETURN(
                                *response, job.evaluations().Request(*request));
                            return absl::OkStatus();
                          }));
}

grpc::Status ClientService::CancelEvaluation(
    Context* context, const v1::CancelEvaluationRequest* request,
    v1::JobStatus* response) {
  return ToGrpc(ChangeJob(*context, request->job(), *response,
                          [&](Coordinator&, JobMachine& job) {
                            return job.evaluations().Cancel(request->id());
                          }));
}

grpc::Status ClientService::ListEvaluations(
    Context* /*context*/, const v1::HistoryRequest* request,
    v1::ListEvaluationsResponse* response) {
  return ReadPage(*request, *response);
}

grpc::Status ClientService::ProfileJob(Context* context,
                                       const v1::ProfileJobRequest* request,
                                       v1::JobStatus* response) {
  return ToGrpc(ChangeJob(
      *context, request->job(), *response, [&](Coordinator&, JobMachine& job) {
        return job.OrderProfile(request->steps(), request->rank());
      }));
}

grpc::Status ClientService::HoldCheckpoint(
    Context* context, const v1::HoldCheckpointRequest* request,
    grpc::ServerWriter<v1::Checkpoint>* writer) {
  std::string id;
  v1::Checkpoint checkpoint;
  const absl::Status held =
      UpdateJob(request->job(), [&](JobMachine& job) -> absl::Status {
        id = job.id();
        VLA_ASSIGN_OR_RETURN(checkpoint,
                             job.shelf().Choose(request->checkpoint()));
        job.shelf().Hold(checkpoint.step());
        return absl::OkStatus();
      });
  if (!held.ok()) return ToGrpc(held);
  if (writer->Write(checkpoint)) {
    while (!context->IsCancelled() && CallerOf(*context, tokens_).ok())
      absl::SleepFor(kCancelCheckInterval);
  }
  return ToGrpc(UpdateJob(id, [&](JobMachine& job) {
    job.shelf().Release(checkpoint.step());
    return absl::OkStatus();
  }));
}

grpc::Status ClientService::ListWorkers(
    Context* /*context*/, const v1::ListWorkersRequest* /*request*/,
    v1::ListWorkersResponse* response) {
  driver_.Read([&](const Coordinator& core) {
    for (v1::WorkerStatus& worker : core.Workers())
      *response->add_workers() = std::move(worker);
    if (const NodePool* pool = core.pool()) {
      response->mutable_allocations()->Add(pool->allocations.begin(),
                                           pool->allocations.end());
      response->set_pool_error(pool->error);
    }
  });
  return grpc::Status::OK;
}

grpc::Status ClientService::DrainWorker(Context* /*context*/,
                                        const v1::DrainWorkerRequest* request,
                                        v1::WorkerStatus* response) {
  absl::StatusOr<v1::WorkerStatus> worker;
  driver_.Update([&](Coordinator& core) { worker = core.Drain(*request); });
  if (worker.ok()) *response = *worker;
  return ToGrpc(worker.status());
}

grpc::Status ClientService::CreateToken(Context* /*context*/,
                                        const v1::Token* request,
                                        v1::Token* response) {
  const absl::StatusOr<v1::Token> token =
      tokens_.Create(request->name(), request->role());
  if (!token.ok()) return ToGrpc(token.status());
  *response = *token;
  response->set_text(TokenText(token->text(), settings_.certificate));
  response->set_server(settings_.server);
  return grpc::Status::OK;
}

grpc::Status ClientService::OpenPage(Context* context,
                                     const v1::OpenPageRequest* /*request*/,
                                     v1::PageAccess* response) {
  const absl::StatusOr<v1::Token> caller = CallerOf(*context, tokens_);
  if (!caller.ok()) return ToGrpc(caller.status());
  response->set_url(settings_.page_url);
  response->set_token(MakePagePass(tokens_, caller->name()));
  return grpc::Status::OK;
}

grpc::Status ClientService::ListTokens(Context* /*context*/,
                                       const v1::ListTokensRequest* /*request*/,
                                       v1::ListTokensResponse* response) {
  for (v1::Token& token : tokens_.List())
    *response->add_tokens() = std::move(token);
  return grpc::Status::OK;
}

grpc::Status ClientService::RevokeToken(Context* /*context*/,
                                        const v1::Token* request,
                                        v1::Token* response) {
  const absl::StatusOr<v1::Token> token = tokens_.Revoke(request->name());
  if (!token.ok()) return ToGrpc(token.status());
  *response = *token;
  driver_.OnTokenRevoked(token->name());
  return grpc::Status::OK;
}

}  // namespace vla
