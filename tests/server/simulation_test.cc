// Drives the core through seeded schedules of faults, with workers that do what
// vla-worker does, and checks what must always hold.
#include <deque>
#include <set>

#include "common/base/random.h"
#include "common/job/job_state.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

constexpr int kSteps = 6;
constexpr int kSaveEvery = 2;

struct FakeWorker {
  struct Gang {
    v1::Assignment assignment;
    std::set<int> alive;
    // Of rank 0; negative before its start.
    int64_t step = -1;
  };

  v1::WorkerIdentity identity;
  bool connected = false;
  int64_t sequence = 0;
  std::deque<v1::WorkerReport> outbox;
  // By job, evaluation and attempt.
  std::map<std::tuple<std::string, int64_t, int>, Gang> gangs;
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_(seed), workers_(1 + seed % 3) {
    core_.emplace(Snapshot(), now_ms_);
    for (size_t i = 0; i < workers_.size(); ++i)
      Reboot(workers_[i], absl::StrCat("w", i));
  }

  void Run() {
    for (int turn = 0; turn < 150; ++turn) {
      Disturb();
      Work(workers_[Pick(workers_.size())]);
    }
    for (const FakeWorker& worker : workers_) Drain(worker, /*undo=*/true);
    for (int turn = 0; turn < 400 && !AllEnded(); ++turn) {
      for (size_t job = 0; job < submitted_; ++job) {
        if (const auto found = core_->FindJob(Id(job));
            found.ok() && (*found)->status().state() == v1::JOB_STATE_PAUSED)
          Resume(**found);
      }
      // Long enough, in the end, for any quarantine.
      Advance(turn < 200 ? 500 : 900'000);
      for (FakeWorker& worker : workers_) Work(worker);
    }
    ASSERT_TRUE(AllEnded());
    for (size_t job = 0; job < submitted_; ++job) {
      ASSERT_EQ(core_->FindJob(Id(job)).ok(), !removed_.contains(Id(job)));
    }
    for (const JobMachine& job : core_->jobs()) {
      if (job.status().state() != v1::JOB_STATE_SUCCEEDED ||
          job.status().stopped_early())
        continue;
      ASSERT_THAT(steps_[job.id()], ElementsAre(1, 2, 3, 4, 5, 6));
      if (job.record().cancel_requested()) continue;
      ASSERT_TRUE(std::ranges::any_of(
          stored_evaluations_[job.id()], [](const auto& entry) {
            const v1::Evaluation& evaluation = entry.second.evaluation();
            return evaluation.step() == kSteps &&
                   evaluation.state() != v1::Evaluation::STATE_SKIPPED;
          }));
    }
  }

 private:
  size_t Pick(size_t count) { return random_.Next() % count; }

  bool AllEnded() const {
    return std::ranges::all_of(core_->jobs(), [](const JobMachine& job) {
      return HasEnded(job.status().state()) && !job.status().removing() &&
             job.evaluations().active().empty();
    });
  }

  void Disturb() {
    FakeWorker& worker = workers_[Pick(workers_.size())];
    switch (Pick(30)) {
      case 0:
      case 1:
        Submit();
        break;
      case 2:
        Command();
        break;
      case 3:
        Disconnect(worker);
        break;
      case 4:
        Disconnect(worker);
        Reboot(worker, std::string(worker.identity.name()));
        break;
      case 5:
        RestartCore();
        break;
      case 6:
        Advance(static_cast<int64_t>(Pick(15'000)));
        break;
      case 7:
      case 8:
        for (auto& [attempt, gang] : worker.gangs) {
          if (!gang.alive.empty())
            Exit(worker, gang, *gang.alive.rbegin(),
                 "failure { message: 'x' }");
        }
        break;
      case 9:
      case 10:
        Command();
        break;
      case 11:
        Drain(worker, /*undo=*/Pick(2) == 0);
        break;
      default:
        break;
    }
  }

  // Many are refused, as when a job that runs is to be removed.
  void Command() {
    const auto found = core_->FindJob(Id(Pick(submitted_ + 1)));
    if (!found.ok()) return;
    JobMachine& job = **found;
    switch (Pick(5)) {
      case 0:
        job.Cancel().IgnoreError();
        break;
      case 1:
        job.Pause().IgnoreError();
        break;
      case 2:
        Resume(job);
        break;
      case 3:
        if (core_->Remove(job).ok()) removed_.insert(job.id());
        break;
      default:
        job.evaluations().Request({}).IgnoreError();
    }
    Commit();
  }

  void Resume(JobMachine& job) {
    core_->Resume(job, job.record().submitted()).IgnoreError();
  }

  void Drain(const FakeWorker& worker, bool undo) {
    v1::DrainWorkerRequest request;
    request.set_worker(worker.identity.name());
    request.set_undo(undo);
    core_->Drain(request).IgnoreError();
    Commit();
  }

  static std::string Id(size_t number) { return absl::StrCat("j", number); }

  void Submit() {
    const std::string id = Id(submitted_++);
    const std::string settings = absl::StrCat(
        "train { steps: ", kSteps,
        "} checkpoint { keep: 1 } resources { priority: ", Pick(2),
        Pick(3) == 0 ? " max_ranks: " : " ranks: ",
        1 + Pick(2 * workers_.size()),
        "} evaluation { every_steps: ", kSaveEvery,
        " suites { tabletop {} } best { metric: 'm' direction: MAX ",
        Pick(2) == 0 ? "patience: 1" : "", "} }");
    Must(core_->Submit(Harness::Request(id, settings), id, "/out"));
    Commit();
  }

  void Advance(int64_t milliseconds) {
    core_->Tick(now_ms_ += milliseconds);
    Commit();
  }

  void Reboot(FakeWorker& worker, const std::string& name) {
    worker = {};
    worker.identity = Parse<v1::WorkerIdentity>(
        absl::StrCat("name: '", name, "' incarnation: '", random_.Next(),
                     "' slots { cores: 1 } slots { cores: 1 }"));
  }

  void Disconnect(FakeWorker& worker) {
    if (std::exchange(worker.connected, false))
      core_->Disconnect(worker.identity.name());
    Commit();
  }

  void RestartCore() {
    Snapshot snapshot;
    for (const auto& [sequence, job] : stored_jobs_)
      snapshot.jobs.push_back(job);
    for (const auto& [name, worker] : stored_workers_)
      snapshot.workers.push_back(worker);
    snapshot.checkpoints = stored_checkpoints_;
    for (const auto& [job, records] : stored_evaluations_) {
      for (const auto& [id, record] : records) {
        if (!HasEnded(record.evaluation().state()))
          snapshot.evaluations[job].push_back(record);
      }
    }
    core_.emplace(std::move(snapshot), now_ms_);
    for (FakeWorker& worker : workers_) worker.connected = false;
    Commit();
  }

  void Commit() {
    const Effects effects = core_->TakeEffects();
    for (const auto& job : effects.jobs) stored_jobs_[job.sequence()] = job;
    for (const std::string& id : effects.removed_jobs) {
      std::erase_if(stored_jobs_, [&](const auto& entry) {
        return entry.second.status().id() == id;
      });
    }
    for (const auto& worker : effects.workers)
      stored_workers_[worker.identity().name()] = worker;
    for (const std::string& name : effects.removed_workers)
      stored_workers_.erase(name);
    for (const auto& [id, change] : effects.history) {
      if (const auto* added = std::get_if<row::AddStep>(&change)) {
        steps_[id].push_back(added->step.step());
      } else if (const auto* record =
                     std::get_if<v1::EvaluationRecord>(&change)) {
        v1::EvaluationRecord& stored =
            stored_evaluations_[id][record->evaluation().id()];
        EXPECT_EQ(stored.evaluation().ended_ms(), 0)
            << "it changed after its end";
        stored = *record;
      } else if (const auto* rewind = std::get_if<row::Rewind>(&change)) {
        std::erase_if(steps_[id],
                      [&](int64_t step) { return step > rewind->step; });
      } else if (const auto* saved = std::get_if<row::AddCheckpoint>(&change)) {
        stored_checkpoints_[id].push_back(saved->checkpoint);
      } else if (const auto* removed =
                     std::get_if<row::RemoveCheckpoint>(&change)) {
        std::erase_if(stored_checkpoints_[id], [&](const auto& kept) {
          return kept.step() == removed->step;
        });
      }
    }
    if (!effects.jobs.empty()) CheckInvariants();
  }

  void CheckInvariants() const {
    std::set<std::pair<std::string, int>> slots;
    std::map<std::string, int> attempts;
    std::set<std::string> evaluating;
    for (const FakeWorker& worker : workers_) {
      const v1::WorkerOrders orders = core_->OrdersFor(worker.identity.name());
      for (const v1::Assignment& assignment : orders.assignments()) {
        if (assignment.has_evaluation()) {
          EXPECT_TRUE(
              disk_.contains(assignment.evaluation().checkpoint().path()));
          EXPECT_TRUE(evaluating.insert(assignment.job_id()).second);
          if (!assignment.evaluation().shared() &&
              assignment.goal() == v1::Assignment::GOAL_RUN) {
            EXPECT_TRUE(
                slots
                    .emplace(worker.identity.name(), assignment.ranks(0).slot())
                    .second);
          }
          continue;
        }
        EXPECT_EQ(attempts.emplace(assignment.job_id(), assignment.attempt())
                      .first->second,
                  assignment.attempt());
        for (const auto& rank : assignment.ranks()) {
          EXPECT_TRUE(
              slots.emplace(worker.identity.name(), rank.slot()).second);
        }
      }
    }
    for (const JobMachine& job : core_->jobs()) {
      for (const v1::Checkpoint& checkpoint : job.shelf().all()) {
        EXPECT_TRUE(disk_.contains(checkpoint.path())) << checkpoint.path();
      }
      EXPECT_EQ(job.shelf().all().empty(), job.status().checkpoint_step() == 0);
      EXPECT_TRUE(!job.status().has_best() ||
                  job.shelf().Find(job.status().best().step()));
    }
  }

  static void Report(FakeWorker& worker, const std::string& text) {
    worker.outbox.push_back(Parse<v1::WorkerReport>(text));
    worker.outbox.back().set_sequence(++worker.sequence);
  }

  static void Report(FakeWorker& worker, const FakeWorker::Gang& gang, int rank,
                     const std::string& text) {
    Report(worker,
           absl::StrCat("rank { job_id: '", gang.assignment.job_id(),
                        "' attempt: ", gang.assignment.attempt(),
                        " evaluation: ", gang.assignment.evaluation().id(),
                        " rank: ", rank, " ", text, "}"));
  }

  static void Exit(FakeWorker& worker, FakeWorker::Gang& gang, int rank,
                   const std::string& failure = "") {
    gang.alive.erase(rank);
    Report(worker, gang, rank, "exit {" + failure + "}");
  }

  // Trains a step, and exchanges messages unless the link stays down.
  void Work(FakeWorker& worker) {
    for (auto& [attempt, gang] : worker.gangs) {
      if (gang.assignment.has_evaluation()) {
        Evaluate(worker, gang);
      } else {
        Train(worker, gang);
      }
    }
    if (!worker.connected && Pick(2) == 0) return;
    if (!std::exchange(worker.connected, true))
      Must(core_->Connect(worker.identity));
    const std::string& name = worker.identity.name();
    for (const v1::WorkerReport& report : worker.outbox)
      core_->Report(name, report);
    Commit();
    if (Pick(4) == 0) return;  // The orders are late, so the reports go again.
    const v1::WorkerOrders orders = core_->OrdersFor(name);
    std::erase_if(worker.outbox, [&](const auto& report) {
      return report.sequence() <= orders.acknowledged();
    });
    Obey(worker, orders);
  }

  void Obey(FakeWorker& worker, const v1::WorkerOrders& orders) {
    for (const auto& deletion : orders.deletions()) {
      std::erase_if(disk_, [&](const std::string& path) {
        return (path + "/").starts_with(deletion.path() + "/");
      });
      Report(worker, absl::StrCat("deleted { job_id: '", deletion.job_id(),
                                  "' path: '", deletion.path(), "' }"));
    }
    auto before = std::exchange(worker.gangs, {});
    for (const v1::Assignment& assignment : orders.assignments()) {
      const std::tuple attempt(assignment.job_id(),
                               assignment.evaluation().id(),
                               assignment.attempt());
      FakeWorker::Gang& gang = worker.gangs[attempt];
      if (before.contains(attempt)) gang = before[attempt];
      gang.assignment = assignment;
      for (const auto& rank : assignment.ranks()) {
        if (before.contains(attempt)) break;
        gang.alive.insert(rank.rank());
        Report(worker, gang, rank.rank(), "pid: 1");
      }
    }
  }

  void Evaluate(FakeWorker& worker, FakeWorker::Gang& gang) {
    if (gang.alive.empty() || Pick(3) > 0) return;
    if (gang.assignment.goal() == v1::Assignment::GOAL_RUN) {
      Report(
          worker, gang, 0,
          absl::StrCat("result { values { key: 'm' value: ", Pick(4), "} }"));
    }
    Exit(worker, gang, 0);
  }

  void Train(FakeWorker& worker, FakeWorker::Gang& gang) {
    const v1::Assignment& assignment = gang.assignment;
    bool done = assignment.goal() == v1::Assignment::GOAL_KILL;
    if (done || !gang.alive.contains(0)) {
      // The other ranks leave with the first, if they can still hear it.
      const auto job = core_->FindJob(assignment.job_id());
      done = done || !job.ok() || !(*job)->record().has_gang() ||
             (*job)->record().gang().members(0).exited();
    } else if (gang.step < 0) {
      gang.step = assignment.resume_from().empty()
                      ? 0
                      : assignment.resume_from(0).step();
      Report(worker, gang, 0,
             absl::StrCat("start { total_steps: ", kSteps, " step: ", gang.step,
                          "}"));
      done = gang.step == kSteps;
    } else {
      Report(worker, gang, 0, absl::StrCat("step { step: ", ++gang.step, "}"));
      done = gang.step == kSteps ||
             assignment.goal() == v1::Assignment::GOAL_SAVE_AND_STOP;
      const bool due = gang.step % kSaveEvery == 0;
      if (done || due || assignment.save_wanted() > 0) {
        const std::string path =
            absl::StrCat(assignment.checkpoint_dir(), "/", gang.step, "-",
                         assignment.attempt());
        disk_.insert(path);
        Report(worker, gang, 0, "writing: '" + path + "'");
        Report(worker, gang, 0,
               absl::StrCat("checkpoint { step: ", gang.step, " path: '", path,
                            due ? "' due_suites: 'tabletop' }" : "' }"));
      }
    }
    while (done && !gang.alive.empty()) Exit(worker, gang, *gang.alive.begin());
  }

  RandomStream random_;
  int64_t now_ms_ = 1;
  std::optional<Coordinator> core_;
  std::vector<FakeWorker> workers_;
  size_t submitted_ = 0;
  std::set<std::string> removed_;
  std::set<std::string> disk_;

  std::map<int64_t, v1::JobRecord> stored_jobs_;
  std::map<std::string, v1::WorkerRecord> stored_workers_;
  std::map<std::string, std::vector<v1::Checkpoint>> stored_checkpoints_;
  std::map<std::string, std::map<int64_t, v1::EvaluationRecord>>
      stored_evaluations_;
  std::map<std::string, std::vector<int64_t>> steps_;
};

// In parts, which run side by side.
class SimulationTest : public ::testing::TestWithParam<uint64_t> {};
constexpr uint64_t kSchedules = 10'000;
constexpr uint64_t kParts = 4;

TEST_P(SimulationTest, EveryJobEndsAndNothingIsLostOrGivenTwice) {
  for (uint64_t seed = GetParam(); seed < kSchedules && !HasFailure();
       seed += kParts) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Simulation(seed).Run();
  }
}

INSTANTIATE_TEST_SUITE_P(Parts, SimulationTest,
                         ::testing::Range(uint64_t{0}, kParts));

}  // namespace
}  // namespace vla::test
