#include "worker/agent/rank_process.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/base/text.h"
#include "common/job/job_state.h"
#include "google/protobuf/util/message_differencer.h"

namespace vla {
namespace {

// So that one talkative rank cannot keep the worker from the others.
constexpr int kReadsPerPump = 64;
// More than a socket or a pipe holds.
constexpr int kReadsAfterExit = 4096;

constexpr absl::Duration kDeathPatience = absl::Seconds(30);

// On the whole machine, in any cgroup.
int64_t CountOomKills() {
  const std::string text = ReadFile("/proc/vmstat", 1 << 20).value_or("");
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(text, "\noom_kill ");
  return std::strtoll(parts.second.c_str(), nullptr, 10);
}

void TuneForEngine(Command& command) {
  // Idle OpenMP threads would spin for 200 ms on cores that loaders need.
  if (!std::getenv("KMP_BLOCKTIME")) command.environment["KMP_BLOCKTIME"] = "1";
  // A heap in huge pages, where the system gives them only on request.
  if (!std::getenv("GLIBC_TUNABLES"))
    command.environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
}

}  // namespace

absl::StatusOr<std::unique_ptr<RankProcess>> RankProcess::Start(
    const v1::RankOrders& orders, const std::vector<std::string>& gpu_uuids,
    Sink sink) {
  VLA_ASSIGN_OR_RETURN(auto sockets, MessageSocket::MakePair());
  VLA_ASSIGN_OR_RETURN(Pipe output, Pipe::Make());
  fcntl(output.read_end.get(), F_SETFL, O_NONBLOCK);
  VLA_RETURN_IF_ERROR(sockets.first.Send(orders, MessageSocket::Wait::kNo));

  const std::string threads =
      absl::StrCat(orders.assignment().job().resources().threads());
  Command command = {
      .arguments = {SiblingProgram("vla-rank"),
                    orders.assignment().has_evaluation() ? "evaluate"
                                                         : "train"},
      .environment = {{"MKL_NUM_THREADS", threads},
                      {"OMP_NUM_THREADS", threads},
                      {"VLA_API_KEY", std::nullopt},
                      {"VLA_TOKEN", std::nullopt},
                      {"VLA_TOKEN_FILE", std::nullopt}},
      .outputs = {output.write_end.get(), output.write_end.get(),
                  sockets.second.fd()},
      .detach = true};
  // An evaluation on the CPU may have a command that renders on a GPU.
  if (!gpu_uuids.empty() || !orders.assignment().has_evaluation())
    command.environment["CUDA_VISIBLE_DEVICES"] = absl::StrJoin(gpu_uuids, ",");
  const bool runs_command = orders.assignment().job().has_command();
  if (runs_command) {
    command.arguments = {SiblingProgram("vla-command")};
  } else {
    TuneForEngine(command);
  }
  VLA_ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  if (orders.assignment().evaluation().shared()) LowerPriority(pid);

  v1::RankReport report;
  report.set_pid(pid);
  // vla-command reports its trainer's.
  if (!runs_command) sink(std::move(report));
  return std::make_unique<RankProcess>(pid, std::move(sockets.first),
                                       std::move(output.read_end), orders,
                                       std::move(sink));
}

RankProcess::RankProcess(pid_t pid, MessageSocket socket, Descriptor output,
                         v1::RankOrders orders, Sink sink)
    : pid_(pid),
      socket_(std::move(socket)),
      output_(std::move(output)),
      orders_(std::move(orders)),
      sink_(std::move(sink)),
      stalls_(orders_),
      oom_kills_(CountOomKills()) {}

RankProcess::~RankProcess() {
  if (exited_) return;
  Kill();
  // Or vla-command could wait for us to read.
  socket_.reset();
  output_.Reset();
  if (!RunsCommand()) SignalSession(pid_, SIGKILL);
  WaitForExit(pid_);
}

void RankProcess::Update(const v1::Assignment& assignment) {
  if (!socket_ || google::protobuf::util::MessageDifferencer::Equals(
                      assignment, orders_.assignment())) {
    return;
  }
  if (assignment.evaluation().shared() && !IsShared()) LowerPriority(pid_);
  *orders_.mutable_assignment() = assignment;
  // The rank has the job and the checkpoints from its first orders.
  v1::RankOrders news = orders_;
  news.mutable_assignment()->clear_job();
  news.mutable_assignment()->clear_resume_from();
  // Fails only if the rank is gone, which Pump() reports.
  socket_->Send(news, MessageSocket::Wait::kNo).IgnoreError();
}

void RankProcess::Kill() {
  if (exited_ || std::exchange(killed_, true)) return;
  if (RunsCommand()) {
    // It alone can find all of its trainer's processes.
    kill(pid_, SIGHUP);
    kill(pid_, SIGCONT);
  } else {
    kill(pid_, SIGKILL);
  }
  given_up_at_ = absl::Now() + kDeathPatience;
}

std::vector<int> RankProcess::Descriptors() const {
  std::vector<int> descriptors;
  if (socket_) descriptors.push_back(socket_->fd());
  if (output_.valid()) descriptors.push_back(output_.get());
  return descriptors;
}

bool RankProcess::Pump() {
  std::optional<ExitStatus> status = PollForExit(pid_);
  // One that is stuck in a driver runs none of its own code again.
  if (!status && absl::Now() > given_up_at_) status = ExitStatus(SIGKILL);
  exited_ = status.has_value();
  const int reads = exited_ ? kReadsAfterExit : kReadsPerPump;
  for (int i = 0; i < reads && ReadMessage(); ++i) {
  }
  for (int i = 0; i < reads && ReadOutput(); ++i) {
  }
  if (!status) {
    CheckHealth();
    return true;
  }
  // What a user's command has started outlives a rank that is killed.
  if (orders_.assignment().has_evaluation() || RunsCommand())
    SignalSession(pid_, SIGKILL);
  ReportExit(*status);
  return false;
}

void RankProcess::CheckHealth() {
  const absl::Time now = absl::Now();
  if (killed_ || now - last_pump_ < absl::Milliseconds(200)) return;
  // A process takes a while to die, and meanwhile the count has risen.
  if (const int64_t count = CountOomKills(); !IsDying(pid_)) oom_kills_ = count;
  if (auto verdict = stalls_.Pass(
          absl::ToDoubleSeconds(now - std::exchange(last_pump_, now)))) {
    failure_ = *std::move(verdict);
    Kill();
  }
}

bool RankProcess::ReadMessage() {
  if (!socket_) return false;
  v1::RankReport report;
  const auto received = socket_->Receive(report, MessageSocket::Wait::kNo);
  if (received == MessageSocket::Received::kClosed) socket_.reset();
  if (received != MessageSocket::Received::kMessage) return false;
  if (report.has_pulse()) {
    stalls_.Hear(report.pulse());
  } else if (report.has_failure()) {
    failure_ = report.failure();
  } else {
    sink_(std::move(report));
  }
  return true;
}

bool RankProcess::ReadOutput() {
  if (!output_.valid()) return false;
  std::array<char, 4096> block;
  const ssize_t size = read(output_.get(), block.data(), block.size());
  if (size == 0) output_.Reset();
  if (size <= 0) return false;
  ReportLines(
      splitter_.Add({block.data(), static_cast<size_t>(size)}, absl::Now()));
  return true;
}

void RankProcess::ReportLines(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    v1::RankReport report;
    report.set_log_line(line);
    sink_(std::move(report));
    last_line_ = line;
  }
}

void RankProcess::ReportExit(const ExitStatus& status) {
  ReportLines(splitter_.Finish(absl::Now()));
  v1::RankReport report;
  v1::RankReport::Exit& exit = *report.mutable_exit();
  if (failure_) {
    *exit.mutable_failure() = *failure_;
  } else if (!killed_ && status.KilledBy(SIGKILL) &&
             CountOomKills() > oom_kills_) {
    exit.mutable_failure()->set_kind(v1::RankFailure::KIND_OUT_OF_MEMORY);
    exit.mutable_failure()->set_message(
        absl::StrCat(kOutOfMemory, ": the kernel killed it"));
  } else if (status.code() != 0 &&
             !(terminating_ && status.KilledBy(SIGTERM)) &&
             !(killed_ &&
               (status.KilledBy(SIGKILL) || status.KilledBy(SIGHUP)))) {
    std::string message = status.Describe();
    if (!status.KilledBy(SIGKILL) && !last_line_.empty()) {
      absl::StrAppend(&message, "; its last line was ", Quoted(last_line_));
    }
    exit.mutable_failure()->set_message(message);
  }
  sink_(std::move(report));
}

}  // namespace vla
