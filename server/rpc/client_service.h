#ifndef VLA_SERVER_RPC_CLIENT_SERVICE_H_
#define VLA_SERVER_RPC_CLIENT_SERVICE_H_

#include <string>
#include <utility>

#include "proto/coordinator.grpc.pb.h"
#include "server/rpc/driver.h"
#include "server/rpc/tokens.h"
#include "server/store/history.h"

namespace vla {

// The calls of proto/coordinator.proto.
class ClientService final : public v1::Coordinator::Service {
 public:
  struct Settings {
    std::string default_output_dir;
    // What BackUp copies.
    std::string database = {};
    // What the holder of a new token needs if the cluster is shared.
    std::string server = {};
    std::string certificate = {};
    std::string page_url = {};
  };

  // All of these outlive the service.
  ClientService(Driver& driver, History& history, Tokens& tokens,
                const Settings& settings)
      : driver_(driver),
        history_(history),
        tokens_(tokens),
        settings_(settings) {}

  using Context = grpc::ServerContext;

  grpc::Status SubmitJob(Context* context, const v1::SubmitJobRequest* request,
                         v1::JobStatus* response) override;
  grpc::Status GetJob(Context* context, const v1::JobRequest* request,
                      v1::JobStatus* response) override;
  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override;
  grpc::Status WatchJob(Context* context, const v1::HistoryRequest* request,
                        grpc::ServerWriter<v1::JobUpdate>* writer) override;
  grpc::Status CancelJob(Context* context, const v1::JobRequest* request,
                         v1::JobStatus* response) override;
  grpc::Status PauseJob(Context* context, const v1::JobRequest* request,
                        v1::JobStatus* response) override;
  grpc::Status ResumeJob(Context* context, const v1::ResumeJobRequest* request,
                         v1::ResumeJobResponse* response) override;
  grpc::Status RemoveJob(Context* context, const v1::JobRequest* request,
                         v1::JobStatus* response) override;
  grpc::Status ListSteps(Context* context, const v1::HistoryRequest* request,
                         v1::ListStepsResponse* response) override;
  grpc::Status ListEpochs(Context* context, const v1::HistoryRequest* request,
                          v1::ListEpochsResponse* response) override;
  grpc::Status ListEvents(Context* context, const v1::HistoryRequest* request,
                          v1::ListEventsResponse* response) override;
  grpc::Status ListLogs(Context* context, const v1::HistoryRequest* request,
                        v1::ListLogsResponse* response) override;
  grpc::Status ListCheckpoints(Context* context,
                               const v1::HistoryRequest* request,
                               v1::ListCheckpointsResponse* response) override;
  grpc::Status RequestEvaluation(Context* context,
                                 const v1::EvaluationRequest* request,
                                 v1::Evaluation* response) override;
  grpc::Status CancelEvaluation(Context* context,
                                const v1::CancelEvaluationRequest* request,
                                v1::JobStatus* response) override;
  grpc::Status ListEvaluations(Context* context,
                               const v1::HistoryRequest* request,
                               v1::ListEvaluationsResponse* response) override;
  grpc::Status ProfileJob(Context* context,
                          const v1::ProfileJobRequest* request,
                          v1::JobStatus* response) override;
  grpc::Status HoldCheckpoint(
      Context* context, const v1::HoldCheckpointRequest* request,
      grpc::ServerWriter<v1::Checkpoint>* writer) override;
  grpc::Status ListWorkers(Context* context,
                           const v1::ListWorkersRequest* request,
                           v1::ListWorkersResponse* response) override;
  grpc::Status DrainWorker(Context* context,
                           const v1::DrainWorkerRequest* request,
                           v1::WorkerStatus* response) override;
  grpc::Status CreateToken(Context* context, const v1::Token* request,
                           v1::Token* response) override;
  grpc::Status ListTokens(Context* context,
                          const v1::ListTokensRequest* request,
                          v1::ListTokensResponse* response) override;
  grpc::Status RevokeToken(Context* context, const v1::Token* request,
                           v1::Token* response) override;
  grpc::Status GetVersion(Context* context,
                          const v1::GetVersionRequest* request,
                          v1::Version* response) override;
  grpc::Status BackUp(Context* context, const v1::BackUpRequest* request,
                      grpc::ServerWriter<v1::BackUpPart>* writer) override;
  grpc::Status OpenPage(Context* context, const v1::OpenPageRequest* request,
                        v1::PageAccess* response) override;

 private:
  absl::Status ReadStatus(const std::string& job, v1::JobStatus& status) const;
  template <typename Page>
  grpc::Status ReadPage(const v1::HistoryRequest& request, Page& page);
  absl::Status UpdateJob(const std::string& job,
                         absl::FunctionRef<absl::Status(JobMachine&)> update);
  // The same for the job's owner or an admin alone. `status` gets the outcome.
  absl::Status ChangeJob(
      const Context& context, const std::string& job, v1::JobStatus& status,
      absl::FunctionRef<absl::Status(Coordinator&, JobMachine&)> change);
  absl::Status Resume(const Context& context,
                      const v1::ResumeJobRequest& request,
                      v1::ResumeJobResponse& response);
  absl::Status Watch(Context& context, const v1::HistoryRequest& request,
                     grpc::ServerWriter<v1::JobUpdate>& writer);

  Driver& driver_;
  History& history_;
  Tokens& tokens_;
  const Settings& settings_;
};

}  // namespace vla

#endif  // VLA_SERVER_RPC_CLIENT_SERVICE_H_
