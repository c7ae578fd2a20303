#include "worker/command/command_rank.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/text.h"

namespace vla {
namespace {

constexpr absl::Duration kBeatInterval = absl::Milliseconds(500);

int SignalNumber(v1::CommandSettings::Signal signal) {
  switch (signal) {
    case v1::CommandSettings::INT:
      return SIGINT;
    case v1::CommandSettings::HUP:
      return SIGHUP;
    case v1::CommandSettings::USR1:
      return SIGUSR1;
    case v1::CommandSettings::USR2:
      return SIGUSR2;
    case v1::CommandSettings::TERM:
      break;
  }
  return SIGTERM;
}

}  // namespace

CommandRank::CommandRank(MessageSocket socket, v1::RankOrders orders)
    : socket_(std::move(socket)),
      orders_(std::move(orders)),
      rendezvous_(orders_.assignment().rendezvous()),
      stopping_(orders_.assignment().goal() != v1::Assignment::GOAL_RUN) {
  const sigset_t signals = BlockSignals({SIGCHLD, SIGHUP, SIGPIPE, SIGTERM});
  signals_ = Descriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  // This wakes even a stopped process, which then finds its socket closed.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
}

void CommandRank::Run() {
  std::optional<ExitStatus> status;
  while (!status && !killing_ && absl::Now() < kill_at_) {
    if (!output_ && stopping_) return;
    if (const absl::Status launched = output_ ? absl::OkStatus() : Launch();
        !launched.ok()) {
      Fail(v1::RankFailure::KIND_PERMANENT,
           absl::StrCat("failed: ", launched.message()));
      return;
    }
    Beat();
    WaitForNews();
    if (output_) output_->Pump();
    status = trainer_.Poll();
    // After that, since a signal to all processes may be what ended it.
    ReadSignals();
    ReadOrders();
    if (output_ && stopping_) PassStopOn(/*running=*/!status);
  }
  if (!output_) return;
  trainer_.KillAll();
  report_inlet_.Reset();
  output_->Close(status && status->code() == 0);
  if (status) {
    Conclude(*status);
  } else if (!killing_) {
    v1::RankReport report;
    report.set_warning(absl::StrCat(
        "killed rank ", orders_.rank(), ", which had not stopped after ",
        FormatSeconds(job().command().grace_seconds()),
        " (command.grace_seconds)"));
    Send(report);
  }
}

void CommandRank::WaitForNews() {
  std::vector<pollfd> sources = {{signals_.get(), POLLIN, 0},
                                 {socket_.fd(), POLLIN, 0}};
  if (output_) {
    for (const int fd : output_->Descriptors())
      sources.push_back({fd, POLLIN, 0});
  }
  poll(sources.data(), sources.size(), 100);
}

void CommandRank::ReadSignals() {
  signalfd_siginfo info = {};
  while (read(signals_.get(), &info, sizeof(info)) > 0) {
    stopping_ |= info.ssi_signo == SIGTERM;
    killing_ |= info.ssi_signo == SIGHUP;
  }
}

void CommandRank::ReadOrders() {
  using Received = MessageSocket::Received;
  v1::RankOrders news;
  Received received = Received::kMessage;
  while ((received = socket_.Receive(news, MessageSocket::Wait::kNo)) ==
         Received::kMessage) {
    rendezvous_ = news.assignment().rendezvous();
    stopping_ |= news.assignment().goal() != v1::Assignment::GOAL_RUN;
  }
  killing_ |= received == Received::kClosed;
}

void CommandRank::Beat() {
  if (absl::Now() - last_beat_ < kBeatInterval) return;
  last_beat_ = absl::Now();
  v1::RankReport report;
  v1::Pulse& pulse = *report.mutable_pulse();
  pulse.set_progress(++beats_);
  // Only its job knows how long a trainer may be silent.
  if (output_ && orders_.rank() == 0 && job().has_stall_seconds() &&
      !stopping_) {
    pulse.set_progress(output_->statements());
    pulse.set_step_seconds(absl::ToDoubleSeconds(output_->pace()));
    if (output_->statements() > 0)
      pulse.set_activity(v1::Pulse::ACTIVITY_COMPUTING);
  }
  Send(report);
}

absl::Status CommandRank::Launch() {
  const bool first = orders_.rank() == 0;
  if (!first && rendezvous_.empty()) return absl::OkStatus();
  VLA_ASSIGN_OR_RETURN(const Meeting meeting,
                       first ? Meeting::Choose(orders_.assignment())
                             : Meeting::Parse(rendezvous_));
  VLA_RETURN_IF_ERROR(MakeFolders(orders_.assignment().checkpoint_dir()));
  VLA_ASSIGN_OR_RETURN(Pipe reports, Pipe::Make());
  report_inlet_ = std::move(reports.write_end);
  VLA_ASSIGN_OR_RETURN(Command command,
                       TrainerCommand(orders_, meeting,
                                      absl::StrCat("/proc/", getpid(), "/fd/",
                                                   report_inlet_.get())));
  if (!Exists(command.working_dir / ".")) {
    return absl::NotFoundError(absl::StrCat("this host has no folder ",
                                            command.working_dir.string(),
                                            "; set command.working_dir"));
  }
  VLA_ASSIGN_OR_RETURN(Pipe log, Pipe::Make());
  command.outputs = {log.write_end.get(), log.write_end.get(),
                     report_inlet_.get()};
  VLA_RETURN_IF_ERROR(trainer_.Start(std::move(command)));
  output_.emplace(job(), FactsOf(orders_, meeting), std::move(log.read_end),
                  std::move(reports.read_end),
                  [this](const v1::RankReport& report) { Send(report); });

  v1::RankReport report;
  report.set_pid(trainer_.pid());
  Send(report);
  report.set_rendezvous(meeting.Text());
  if (first) Send(report);
  return absl::OkStatus();
}

void CommandRank::PassStopOn(bool running) {
  if (kill_at_ != absl::InfiniteFuture()) return;
  output_->Interrupt();
  if (!running) return;
  // To it alone: a PyTorch trainer fails if its data loaders die of a signal.
  kill(trainer_.pid(), SignalNumber(job().command().stop_signal()));
  kill_at_ = absl::Now() + absl::Seconds(job().command().grace_seconds());
}

void CommandRank::Conclude(const ExitStatus& status) {
  // Trainers that are asked to stop exit in all manner of ways.
  if (stopping_ || killing_) return;
  if (status.code() == 0) {
    v1::RankReport report;
    report.set_finished(true);
    Send(report);
    return;
  }
  std::string message = status.Describe();
  if (!status.KilledBy(SIGKILL) && !output_->last_line().empty())
    absl::StrAppend(&message, "; its last line was ",
                    Quoted(output_->last_line()));
  if (status.code() == ProcessTree::kCannotRun) {
    Fail(v1::RankFailure::KIND_PERMANENT,
         message + ". Give the program's full path, or a PATH in command.env");
  } else {
    Fail(v1::RankFailure::KIND_TRANSIENT, message);
  }
}

void CommandRank::Fail(v1::RankFailure::Kind kind,
                       const std::string& message) const {
  v1::RankReport report;
  report.mutable_failure()->set_kind(kind);
  report.mutable_failure()->set_message(Printable(message));
  Send(report);
}

void CommandRank::Send(const v1::RankReport& report) const {
  // Fails only if the worker is gone, which ReadOrders() notices.
  socket_.Send(report, MessageSocket::Wait::kYes).IgnoreError();
}

}  // namespace vla
