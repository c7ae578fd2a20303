// Loads the coordinator of VLA_HOME over real gRPC, for `./dev bench
// coordinator`.
#include <algorithm>
#include <atomic>
#include <deque>
#include <iostream>
#include <memory>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/log/absl_check.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "common/base/process.h"
#include "common/net/channel.h"
#include "common/net/home.h"
#include "google/protobuf/text_format.h"
#include "nlohmann/json.hpp"
#include "proto/coordinator.grpc.pb.h"
#include "proto/worker.grpc.pb.h"

ABSL_FLAG(int, workers, 1000, "Each runs one job.");
ABSL_FLAG(int, jobs, 10'000, "In all.");
ABSL_FLAG(int, history, 1'000'000, "Steps that one job has beforehand.");
ABSL_FLAG(int, rate, 5000, "Step reports in a second.");
ABSL_FLAG(int, seconds, 30, "Of the measurement.");

namespace vla {
namespace {

// One worker with one slot, on a connection of its own. It runs nothing, and
// reports as if it did.
class SimulatedWorker final
    : public grpc::ClientBidiReactor<v1::WorkerMessage, v1::WorkerOrders> {
 public:
  SimulatedWorker(const Endpoint& endpoint, int number)
      : stub_(v1::WorkerService::NewStub(OpenChannel(endpoint))) {
    v1::WorkerIdentity& identity = *waiting_.mutable_identity();
    identity.set_name(absl::StrCat("simulated-", number));
    identity.set_incarnation("1");
    identity.add_labels("simulated");
    identity.add_slots()->set_cores(1);
    Authorize(context_, endpoint.secret);
    stub_->async()->Attach(&context_, this);
    StartRead(&orders_);
    Step(0);
    StartCall();
  }

  // Returns how many steps it has reported, or -1 if it has no job.
  int64_t Step(int count) {
    {
      const absl::MutexLock lock(mutex_);
      for (int i = 0; i < count && !job_.empty(); ++i) {
        v1::Step& step = *AddReport().mutable_step();
        step.set_step(++step_);
        step.set_epoch(static_cast<double>(step_) / 1000);
        step.set_loss(1.0 / static_cast<double>(step_));
        for (const char* name :
             {"backward_seconds", "checkpoint_seconds", "data_seconds",
              "forward_seconds", "kld_loss", "l1_loss", "optimizer_seconds",
              "reduce_seconds", "samples_per_second", "step_seconds"}) {
          (*step.mutable_values())[name] = step.loss();
        }
      }
    }
    Flush();
    const absl::MutexLock lock(mutex_);
    return job_.empty() ? -1 : step_;
  }

  std::string job() {
    const absl::MutexLock lock(mutex_);
    return job_;
  }

  void OnReadDone(bool ok) override {
    ABSL_CHECK(ok) << "the coordinator has dropped a worker";
    if (const absl::MutexLock lock(mutex_);
        job_.empty() && !orders_.assignments().empty()) {
      job_ = orders_.assignments(0).job_id();
      AddReport().set_pid(1);
      AddReport().mutable_start()->set_total_steps(1'000'000'000);
    }
    StartRead(&orders_);
  }

  void OnWriteDone(bool /*ok*/) override {
    {
      const absl::MutexLock lock(mutex_);
      writing_ = false;
    }
    Flush();
  }

 private:
  v1::RankReport& AddReport() {
    v1::WorkerReport& report = *waiting_.add_reports();
    report.set_sequence(++sequence_);
    report.mutable_rank()->set_job_id(job_);
    report.mutable_rank()->set_attempt(1);
    return *report.mutable_rank();
  }

  void Flush() {
    {
      const absl::MutexLock lock(mutex_);
      if (writing_ || (waiting_.reports().empty() && !waiting_.has_identity()))
        return;
      writing_ = true;
      outgoing_ = std::exchange(waiting_, {});
    }
    StartWrite(&outgoing_);
  }

  std::unique_ptr<v1::WorkerService::Stub> stub_;
  grpc::ClientContext context_;
  v1::WorkerOrders orders_;
  absl::Mutex mutex_;
  v1::WorkerMessage waiting_;
  v1::WorkerMessage outgoing_;
  bool writing_ = false;
  std::string job_;
  int64_t sequence_ = 0;
  int64_t step_ = 0;
};

class Load {
 public:
  explicit Load(Endpoint endpoint)
      : endpoint_(std::move(endpoint)),
        stub_(v1::Coordinator::NewStub(OpenChannel(endpoint_))) {}

  // Half of the jobs that do not run are cancelled, and half stay queued.
  void SetUp(int workers, int jobs) {
    for (int i = 0; i < workers; ++i) workers_.emplace_back(endpoint_, i);
    constexpr int kThreads = 32;
    std::atomic<int> next = 0;
    for (const int end : {workers, jobs}) {
      std::vector<std::jthread> threads(kThreads);
      for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
          for (int number = 0; (number = next++) < end;)
            Submit(number, number >= workers && number % 2 == 0);
        });
      }
      threads.clear();
      next = end;
    }
    for (SimulatedWorker& worker : workers_) {
      while (worker.Step(0) < 0) absl::SleepFor(absl::Milliseconds(10));
    }
  }

  // Returns the job's id.
  std::string FillOneHistory(int steps) {
    constexpr int kAtOnce = 2000;
    for (int64_t done = 0; done < steps;) {
      done = workers_[0].Step(kAtOnce);
      while (StoredStep(workers_[0].job()) < done - kAtOnce)
        absl::SleepFor(absl::Milliseconds(5));
    }
    return workers_[0].job();
  }

  nlohmann::json Measure(int rate, int seconds) {
    const int64_t before = StoredSteps();
    const absl::Time start = absl::Now();
    std::atomic<bool> done = false;
    std::vector<double> milliseconds;
    std::jthread asker([&] {
      for (size_t i = 0; !done; absl::SleepFor(absl::Milliseconds(10))) {
        const absl::Time asked = absl::Now();
        StoredStep(workers_[i++ % workers_.size()].job());
        milliseconds.push_back(absl::ToDoubleMilliseconds(absl::Now() - asked));
      }
    });
    for (int64_t sent = 0; sent < int64_t{rate} * seconds; ++sent) {
      if (sent % 10 == 0)
        absl::SleepFor(start + absl::Seconds(sent) / rate - absl::Now());
      workers_[sent % workers_.size()].Step(1);
    }
    done = true;
    asker.join();
    while (StoredStep(workers_.back().job()) < workers_.back().Step(0))
      absl::SleepFor(absl::Milliseconds(1));
    const double elapsed = absl::ToDoubleSeconds(absl::Now() - start);
    std::ranges::sort(milliseconds);
    return {{"steps stored per second",
             static_cast<double>(StoredSteps() - before) / elapsed},
            {"GetJob median, ms", milliseconds[milliseconds.size() / 2]},
            {"GetJob 99th percentile, ms",
             milliseconds[milliseconds.size() * 99 / 100]}};
  }

 private:
  template <typename Request>
  v1::JobStatus Call(grpc::Status (v1::Coordinator::Stub::*method)(
                         grpc::ClientContext*, const Request&, v1::JobStatus*),
                     const Request& request) {
    grpc::ClientContext context;
    Authorize(context, endpoint_.secret);
    v1::JobStatus status;
    ABSL_CHECK_OK(FromGrpc((*stub_.*method)(&context, request, &status)));
    return status;
  }

  void Submit(int number, bool cancel) {
    v1::SubmitJobRequest request;
    request.set_submission_key(absl::StrCat(number));
    ABSL_CHECK(google::protobuf::TextFormat::ParseFromString(
        R"(model { act {} } data { datasets { path: "/data" } } train { steps: 1000000000 } resources { labels: "simulated" })",
        request.mutable_job()));
    v1::JobRequest job;
    job.set_job(Call(&v1::Coordinator::Stub::SubmitJob, request).id());
    if (cancel) Call(&v1::Coordinator::Stub::CancelJob, job);
  }

  int64_t StoredStep(const std::string& id) {
    v1::JobRequest job;
    job.set_job(id);
    return Call(&v1::Coordinator::Stub::GetJob, job).step();
  }

  int64_t StoredSteps() {
    int64_t steps = 0;
    for (SimulatedWorker& worker : workers_) steps += StoredStep(worker.job());
    return steps;
  }

  Endpoint endpoint_;
  std::unique_ptr<v1::Coordinator::Stub> stub_;
  std::deque<SimulatedWorker> workers_;
};

// Prints a line when the load begins, and one with the figures when it ends.
[[noreturn]] void Run() {
  Load load(Home::FromEnvironment().ReadEndpoint().value());
  load.SetUp(absl::GetFlag(FLAGS_workers), absl::GetFlag(FLAGS_jobs));
  std::cout << nlohmann::json(
                   {{"job", load.FillOneHistory(absl::GetFlag(FLAGS_history))}})
            << '\n'
            << std::flush;
  std::cout << load.Measure(absl::GetFlag(FLAGS_rate),
                            absl::GetFlag(FLAGS_seconds))
            << '\n'
            << std::flush;
  std::_Exit(0);
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  vla::RaiseDescriptorLimit();
  vla::Run();
}
