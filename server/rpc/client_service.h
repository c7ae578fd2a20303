#ifndef VLA_SERVER_RPC_CLIENT_SERVICE_H_
#define VLA_SERVER_RPC_CLIENT_SERVICE_H_

#include <string>
#include <utility>

#include "proto/coordinator.grpc.pb.h"
#include "server/rpc/driver.h"
#include "server/store/history.h"

namespace vla {

// The calls of proto/coordinator.proto.
class ClientService final : public v1::Coordinator::Service {
 public:
  ClientService(Driver& driver, History& history,
                std::string default_output_dir)
      : driver_(driver),
        history_(history),
        default_output_dir_(std::move(default_output_dir)) {}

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
  grpc::Status HoldCheckpoint(
      Context* context, const v1::HoldCheckpointRequest* request,
      grpc::ServerWriter<v1::Checkpoint>* writer) override;
  grpc::Status ListWorkers(Context* context,
                           const v1::ListWorkersRequest* request,
                           v1::ListWorkersResponse* response) override;

 private:
  absl::Status ReadStatus(const std::string& job, v1::JobStatus& status) const;
  template <typename Page>
  grpc::Status ReadPage(const v1::HistoryRequest& request, Page& page);
  absl::Status UpdateJob(const std::string& job,
                         absl::FunctionRef<absl::Status(JobMachine&)> update);
  absl::Status Watch(Context& context, const v1::HistoryRequest& request,
                     grpc::ServerWriter<v1::JobUpdate>& writer);

  Driver& driver_;
  History& history_;
  std::string default_output_dir_;
};

}  // namespace vla

#endif  // VLA_SERVER_RPC_CLIENT_SERVICE_H_
