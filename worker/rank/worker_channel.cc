#include "worker/rank/worker_channel.h"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "worker/collective/collective.h"

namespace vla {
namespace {

constexpr int kSocketDescriptor = 3;

std::atomic<bool> terminated = false;

[[noreturn]] void LeaveWithWorker() {
  SignalSession(getpid(), SIGKILL);
  std::_Exit(1);
}

std::string ForReport(std::string_view text) {
  constexpr size_t kMaxBytes = 2000;
  return Printable(text.substr(0, kMaxBytes));
}

}  // namespace

WorkerChannel* WorkerChannel::Open() {
  MessageSocket socket{Descriptor(kSocketDescriptor)};
  v1::RankOrders orders;
  if (socket.Receive(orders, MessageSocket::Wait::kYes) !=
      MessageSocket::Received::kMessage) {
    return nullptr;
  }
  // This reaches even a stopped process. Listen() covers a worker that died
  // before this call, and an evaluation's children, which must go first.
  prctl(PR_SET_PDEATHSIG,
        orders.assignment().has_evaluation() ? SIGCONT : SIGKILL);
  auto* channel = new WorkerChannel(std::move(socket), std::move(orders));
  // Slurm and systemd signal every process of a worker, not just the worker.
  if (!channel->orders().assignment().has_evaluation())
    std::signal(SIGTERM, [](int) { terminated = true; });
  std::thread([channel] { channel->Listen(); }).detach();
  std::thread([channel] { channel->Beat(); }).detach();
  return channel;
}

WorkerChannel::WorkerChannel(MessageSocket socket, v1::RankOrders orders)
    : socket_(std::move(socket)),
      orders_(std::move(orders)),
      latest_(orders_.assignment()) {}

void WorkerChannel::Listen() {
  v1::RankOrders orders;
  while (socket_.Receive(orders, MessageSocket::Wait::kYes) ==
         MessageSocket::Received::kMessage) {
    const absl::MutexLock lock(mutex_);
    latest_ = orders.assignment();
  }
  LeaveWithWorker();
}

void WorkerChannel::Beat() {
  while (true) {
    v1::RankReport report;
    {
      const absl::MutexLock lock(mutex_);
      *report.mutable_pulse() = pulse_;
    }
    report.mutable_pulse()->set_waiting_for_peers(IsWaitingForPeers());
    Send(report);
    absl::SleepFor(absl::Milliseconds(500));
  }
}

void WorkerChannel::OnActivity(Activity activity) {
  const absl::MutexLock lock(mutex_);
  pulse_.set_progress(pulse_.progress() + 1);
  if (activity == Activity::kStarting) return;
  pulse_.set_activity(activity == Activity::kSaving
                          ? v1::Pulse::ACTIVITY_SAVING
                          : v1::Pulse::ACTIVITY_COMPUTING);
  if (activity != Activity::kReading) return;
  pulse_.set_activity(v1::Pulse::ACTIVITY_READING);
  const absl::Time now = absl::Now();
  const double seconds =
      absl::ToDoubleSeconds(now - std::exchange(step_began_, now));
  // The first step is slow, and counts only until there is a second.
  if (++steps_begun_ > 1)
    pulse_.set_step_seconds(
        std::max(seconds, steps_begun_ > 3 ? 0.9 * pulse_.step_seconds() : 0));
}

void WorkerChannel::OnStraggler(const v1::Straggler& straggler) {
  v1::RankReport report;
  *report.mutable_straggler() = straggler;
  Send(report);
}

void WorkerChannel::Send(const v1::RankReport& report) const {
  if (!socket_.Send(report, MessageSocket::Wait::kYes).ok()) LeaveWithWorker();
}

void WorkerChannel::AnnounceRendezvous(const std::string& address) {
  v1::RankReport report;
  report.set_rendezvous(address);
  Send(report);
}

std::string WorkerChannel::AwaitRendezvous() {
  const WaitingForPeers waiting;
  const auto known = [this] {
    mutex_.AssertReaderHeld();
    return !latest_.rendezvous().empty();
  };
  const absl::MutexLock lock(mutex_, absl::Condition(&known));
  return latest_.rendezvous();
}

void WorkerChannel::ReportResult(const v1::EvaluationResult& result) {
  v1::RankReport report;
  *report.mutable_result() = result;
  Send(report);
}

void WorkerChannel::ReportDownload(const std::string& text) {
  v1::RankReport report;
  report.set_download(ForReport(text));
  Log(report.download());
  Send(report);
}

void WorkerChannel::ReportFailure(v1::RankFailure::Kind kind,
                                  std::string_view message) {
  v1::RankReport report;
  report.mutable_failure()->set_kind(kind);
  report.mutable_failure()->set_message(ForReport(message));
  Log(report.failure().message());
  Send(report);
}

void WorkerChannel::OnStart(const v1::TrainingStart& start) {
  v1::RankReport report;
  *report.mutable_start() = start;
  for (const std::string& line : start.weights()) Log(line);
  Log(start.summary());
  Send(report);
}

void WorkerChannel::OnStep(const v1::Step& step) {
  v1::RankReport report;
  *report.mutable_step() = step;
  Send(report);
}

void WorkerChannel::OnWriting(const std::string& folder) {
  v1::RankReport report;
  report.set_writing(folder);
  Send(report);
}

void WorkerChannel::OnCheckpoint(const v1::Checkpoint& checkpoint) {
  v1::RankReport report;
  *report.mutable_checkpoint() = checkpoint;
  Log("saved " + checkpoint.path());
  Send(report);
}

void WorkerChannel::OnWarning(const std::string& text) {
  v1::RankReport report;
  report.set_warning(ForReport(text));
  Log("warning: " + text);
  Send(report);
}

void WorkerChannel::Log(const std::string& line) {
  std::fputs((line + "\n").c_str(), stderr);
}

bool WorkerChannel::StopRequested() {
  const absl::MutexLock lock(mutex_);
  return terminated || latest_.goal() != v1::Assignment::GOAL_RUN;
}

int64_t WorkerChannel::SaveWanted() {
  const absl::MutexLock lock(mutex_);
  return latest_.save_wanted();
}

v1::ProfileOrder WorkerChannel::ProfileWanted() {
  const absl::MutexLock lock(mutex_);
  return latest_.profile();
}

void WorkerChannel::OnProfile(const v1::Profile& profile) {
  v1::RankReport report;
  *report.mutable_profile() = profile;
  report.mutable_profile()->set_error(ForReport(profile.error()));
  if (profile.error().empty()) Log("traced into " + profile.path());
  // Nobody waits to be shown those of the job file's window.
  for (const v1::Profile::Operation& operation : profile.operations()) {
    if (profile.id() != 0) break;
    Log(absl::StrFormat("%5.1f%% %10.3f ms %8d calls  %-4s  %s",
                        100 * operation.seconds() / profile.seconds(),
                        1000 * operation.seconds(), operation.calls(),
                        operation.on_gpu() ? "gpu" : "host", operation.name()));
  }
  Send(report);
}

}  // namespace vla
