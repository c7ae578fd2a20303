#include "worker/agent/agent.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <vector>

#include "absl/log/absl_log.h"
#include "absl/time/clock.h"
#include "common/base/text.h"
#include "common/job/command.h"
#include "common/job/job_state.h"
#include "common/job/suites.h"

namespace vla {
namespace {

constexpr absl::Duration kReconnectGrace = absl::Seconds(3);
// With this many reports waiting for a coordinator, training waits too.
constexpr size_t kMaxUnacknowledged = 500'000;

}  // namespace

sigset_t Agent::BlockItsSignals() {
  return BlockSignals({SIGCHLD, SIGINT, SIGTERM});
}

Agent::Agent(CoordinatorLink::Finder find_coordinator,
             v1::WorkerIdentity identity, v1::HostCache cache,
             absl::Duration grace, absl::Duration patience,
             const sigset_t& signals)
    : identity_(std::move(identity)),
      cache_(std::move(cache)),
      grace_(grace),
      patience_(patience),
      signals_(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      link_(std::move(find_coordinator), identity_,
            [this] { eventfd_write(wake_.get(), 1); }),
      janitor_([this](v1::WorkerReport::Deleted deleted) {
        v1::WorkerReport report;
        *report.mutable_deleted() = std::move(deleted);
        link_.Send(std::move(report));
      }),
      gpu_monitor_([this](std::vector<v1::GpuUse> gpus) {
        link_.SendGpus(std::move(gpus));
      }),
      recorder_([this](v1::WorkerReport warning) {
        link_.Send(std::move(warning));
      }) {}

absl::Status Agent::Run() {
  while (!MayLeave()) {
    VLA_RETURN_IF_ERROR(link_.refusal());
    VLA_RETURN_IF_ERROR(CheckPatience());
    busy_since_ = Clock::time_point::max();
    WaitForNews();
    busy_since_ = Clock::now();
    ReadSignals();
    // Exits first, so that a rank that has died is not taken for one we killed.
    if (link_.unacknowledged() < kMaxUnacknowledged) {
      ranks_.remove_if([](const Rank& rank) { return !rank.process->Pump(); });
    }
    if (std::optional<v1::WorkerOrders> orders = link_.TakeOrders()) {
      orders_ = *std::move(orders);
      janitor_.Follow(orders_);
    }
    Converge();
  }
  return absl::OkStatus();
}

absl::Status Agent::CheckHealthy() const {
  if (busy_since_.load() < Clock::now() - std::chrono::minutes(2))
    return absl::UnavailableError("stuck for two minutes");
  return absl::OkStatus();
}

absl::Status Agent::CheckReady() const {
  if (leaving_) return absl::UnavailableError("leaving");
  if (!link_.connected()) return absl::UnavailableError("no coordinator");
  return absl::OkStatus();
}

void Agent::WaitForNews() {
  std::vector<pollfd> sources = {{signals_.get(), POLLIN, 0},
                                 {wake_.get(), POLLIN, 0}};
  if (link_.unacknowledged() < kMaxUnacknowledged) {
    for (const Rank& rank : ranks_) {
      for (const int fd : rank.process->Descriptors())
        sources.push_back({fd, POLLIN, 0});
    }
  }
  poll(sources.data(), sources.size(),
       leaving_since_ || alone_since_ || !ranks_.empty() ? 250 : -1);
  eventfd_t count = 0;
  eventfd_read(wake_.get(), &count);
}

void Agent::ReadSignals() {
  signalfd_siginfo info = {};
  while (read(signals_.get(), &info, sizeof(info)) > 0) {
    if (info.ssi_signo == SIGCHLD) continue;
    if (leaving_since_) {
      if (info.ssi_signo == SIGINT) leaving_since_ = absl::InfinitePast();
      continue;
    }
    ABSL_LOG(INFO) << "stopping";
    leaving_since_ = absl::Now();
    leaving_ = true;
    had_work_ = !ranks_.empty() || link_.unacknowledged() > 0;
    for (const Rank& rank : ranks_) rank.process->ExpectTermination();
    for (const v1::Assignment& assignment : orders_.assignments())
      grace_ = std::max(grace_, OwnTimeToStop(assignment.job()));
    v1::WorkerReport report;
    report.mutable_leaving();
    link_.Send(std::move(report));
  }
}

absl::Status Agent::CheckPatience() {
  if (link_.connected() || !ranks_.empty() || link_.unacknowledged() > 0) {
    alone_since_.reset();
    return absl::OkStatus();
  }
  if (!alone_since_) alone_since_ = absl::Now();
  if (absl::Now() - *alone_since_ <= patience_) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "no coordinator has answered for ",
      FormatSeconds(absl::ToDoubleSeconds(patience_)),
      "; check that this host reaches the one that `vlactl share` named"));
}

bool Agent::MayLeave() const {
  if (!leaving_since_) return false;
  const bool done = ranks_.empty() && orders_.assignments().empty() &&
                    orders_.deletions().empty() &&
                    orders_.acknowledged() == link_.last_sequence();
  const absl::Duration waited = absl::Now() - *leaving_since_;
  return done ||
         waited >= (link_.connected() || had_work_ ? grace_ : kReconnectGrace);
}

const v1::Assignment* Agent::Ordered(const Attempt& attempt) const {
  for (const v1::Assignment& assignment : orders_.assignments()) {
    if (Attempt(assignment) == attempt) return &assignment;
  }
  return nullptr;
}

void Agent::Converge() {
  // The coordinator would say so too, but may be away.
  for (v1::Assignment& assignment : *orders_.mutable_assignments()) {
    if (leaving_since_ && assignment.goal() == v1::Assignment::GOAL_RUN)
      assignment.set_goal(v1::Assignment::GOAL_SAVE_AND_STOP);
  }
  for (const Rank& rank : ranks_) {
    const v1::Assignment* assignment = Ordered(rank.attempt);
    if (assignment == nullptr ||
        assignment->goal() == v1::Assignment::GOAL_KILL) {
      rank.process->Kill();
    } else {
      rank.process->Update(*assignment);
    }
  }
  std::erase_if(launched_,
                [&](const Attempt& attempt) { return !Ordered(attempt); });
  for (const v1::Assignment& assignment : orders_.assignments()) {
    if (SlotsAreFree(assignment) && launched_.emplace(assignment).second) {
      Launch(assignment);
    }
  }
}

// Ranks that the coordinator gave up while we were away may still be dying.
bool Agent::SlotsAreFree(const v1::Assignment& assignment) const {
  if (assignment.evaluation().shared() ||
      assignment.goal() == v1::Assignment::GOAL_KILL)
    return true;
  return std::ranges::none_of(ranks_, [&](const Rank& rank) {
    return rank.process->HoldsSlot() &&
           std::ranges::count(assignment.ranks(), rank.slot,
                              &v1::Assignment::Rank::slot) > 0;
  });
}

absl::Status Agent::MayRun(const v1::Assignment& assignment) const {
  const auto suite =
      FindSuite(assignment.job(), assignment.evaluation().suite());
  const bool has_command =
      assignment.job().has_command() || (suite.ok() && (*suite)->has_command());
  if (!has_command || RunsCommandsOf(identity_, assignment.owner()))
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      "this worker runs no commands without --run-commands");
}

void Agent::Launch(const v1::Assignment& assignment) {
  const Attempt attempt(assignment);
  // Each rank sees all of its gang's GPUs here, so NCCL can link them directly.
  std::vector<std::string> gpus;
  if (assignment.job().resources().device() == v1::Resources::CUDA) {
    for (const auto& rank : assignment.ranks()) {
      gpus.push_back(identity_.slots(rank.slot()).gpu_uuid());
    }
  }
  const auto record = recorder_.ListenTo(assignment);
  v1::RankOrders orders;
  *orders.mutable_assignment() = assignment;
  *orders.mutable_cache() = cache_;
  for (int i = 0; i < assignment.ranks_size(); ++i) {
    orders.set_rank(assignment.ranks(i).rank());
    orders.set_gpu_index(i);
    const auto sink = [this, attempt, record,
                       rank = orders.rank()](v1::RankReport news) {
      news.set_job_id(attempt.job_id);
      news.set_evaluation(attempt.evaluation);
      news.set_attempt(attempt.number);
      news.set_rank(rank);
      record(news);
      v1::WorkerReport report;
      *report.mutable_rank() = std::move(news);
      link_.Send(std::move(report));
    };

    v1::RankReport never_started;
    v1::RankReport::Exit& exit = *never_started.mutable_exit();
    if (assignment.goal() != v1::Assignment::GOAL_KILL) {
      const absl::Status allowed = MayRun(assignment);
      auto process =
          allowed.ok() ? RankProcess::Start(orders, gpus, sink) : allowed;
      if (process.ok()) {
        ABSL_LOG(INFO) << "started "
                       << (attempt.evaluation != 0
                               ? absl::StrCat("evaluation ", attempt.evaluation)
                               : absl::StrCat("rank ", orders.rank()))
                       << " of " << attempt.job_id << ", attempt "
                       << attempt.number;
        ranks_.push_back(
            {attempt, assignment.ranks(i).slot(), *std::move(process)});
        continue;
      }
      exit.mutable_failure()->set_message(
          "failed: " + Printable(process.status().message()));
    }
    sink(never_started);
  }
}

}  // namespace vla
