#include "tests/server/harness.h"

#include "common/job/job_state.h"
#include "server/store/history.h"

namespace vla::test {

Harness::Harness() { Restart(); }

void Harness::Restart() {
  store_ = Must(Store::Open(database()));
  Snapshot snapshot = Must(store_->Load());
  snapshot.pool = pool_;
  core_.emplace(std::move(snapshot), now_ms_);
  Commit();
}

void Harness::SetPool(NodePool pool) {
  pool_ = std::move(pool);
  Restart();
}

void Harness::Commit() { Must(store_->Commit(core_->TakeEffects())); }

void Harness::Advance(int64_t milliseconds) {
  core_->Tick(now_ms_ += milliseconds);
  Commit();
}

void Harness::Connect(const std::string& worker, int slots,
                      const std::string& incarnation, bool gpus) {
  v1::WorkerIdentity identity;
  identity.set_name(worker);
  identity.set_incarnation(incarnation);
  for (int i = 0; i < slots; ++i) {
    *identity.add_slots() =
        Parse<v1::Slot>(gpus ? "cores: 4 gpu_uuid: 'GPU-1'" : "cores: 4");
  }
  Must(core_->Connect(identity));
  Commit();
}

void Harness::Join(const std::string& worker, const std::string& more) {
  Must(core_->Connect(Parse<v1::WorkerIdentity>(
      absl::StrCat("name: '", worker, "' incarnation: 'first' ", more))));
  Commit();
}

std::vector<std::string> Harness::Placed(const std::string& id) {
  std::vector<std::string> places;
  for (const auto& member : Job(id).record().gang().members())
    places.push_back(absl::StrCat(member.worker(), member.slot()));
  return places;
}

void Harness::Disconnect(const std::string& worker) {
  core_->Disconnect(worker);
  Commit();
}

v1::SubmitJobRequest Harness::Request(const std::string& key,
                                      const std::string& changes) {
  v1::SubmitJobRequest request;
  request.set_submission_key(key);
  *request.mutable_job() = Parse(changes, Parse<v1::Job>(R"(
      model { act {} } data { datasets { path: "/data" } } train { steps: 100 })"));
  return request;
}

void Harness::Submit(const std::string& id, const std::string& changes) {
  Must(core_->Submit(Request(id, changes), id, "/out"));
  Commit();
}

void Harness::Send(const std::string& worker, v1::WorkerReport report) {
  report.set_sequence(++sequences_[worker]);
  core_->Report(worker, report);
  Commit();
}

void Harness::Rank(const std::string& id, int rank, const std::string& report) {
  v1::WorkerReport wrapped;
  v1::RankReport& inner = *wrapped.mutable_rank();
  inner.set_job_id(id);
  inner.set_attempt(Status(id).attempt());
  inner.set_rank(rank);
  inner = Parse(report, inner);
  Send(std::string(Job(id).record().gang().members().at(rank).worker()),
       wrapped);
}

void Harness::StartTraining(const std::string& id, int64_t from_step) {
  for (int rank = 0; rank < Job(id).record().gang().members_size(); ++rank) {
    Rank(id, rank, absl::StrCat("pid: ", 100 + rank));
  }
  Rank(id, 0,
       absl::StrCat("start { training_samples: 32 total_steps: ",
                    Status(id).total_steps(), " step: ", from_step,
                    " epoch: ", static_cast<double>(from_step) / 4, "}"));
}

void Harness::Steps(const std::string& id, int64_t up_to) {
  for (int64_t step = Status(id).step() + 1; step <= up_to; ++step) {
    Rank(id, 0,
         absl::StrCat("step { step: ", step,
                      " loss: ", step * Status(id).attempt(),
                      " epoch: ", static_cast<double>(step) / 4, "}"));
  }
}

void Harness::Save(const std::string& id, int64_t step,
                   const std::vector<std::string>& due_suites) {
  std::string report =
      absl::StrCat("checkpoint { step: ", step, " path: 'at", step, "'");
  for (const std::string& suite : due_suites)
    report += " due_suites: '" + suite + "'";
  Rank(id, 0, report + "}");
}

void Harness::ExitAll(const std::string& id) {
  for (int rank = Job(id).record().gang().members_size() - 1,
           attempt = Status(id).attempt();
       rank >= 0 && Job(id).record().has_gang() &&
       Status(id).attempt() == attempt;
       --rank) {
    if (!Job(id).record().gang().members(rank).exited())
      Rank(id, rank, "exit {}");
  }
}

std::vector<std::string> Harness::ConfirmDeletions(const std::string& worker) {
  std::vector<std::string> paths;
  const v1::WorkerOrders orders = core_->OrdersFor(worker);
  for (const auto& deletion : orders.deletions()) {
    v1::WorkerReport report;
    report.mutable_deleted()->set_job_id(deletion.job_id());
    report.mutable_deleted()->set_path(deletion.path());
    Send(worker, report);
    paths.push_back(deletion.path());
  }
  return paths;
}

std::string Harness::State(const std::string& id) {
  return StateName(Status(id).state());
}

std::vector<int64_t> Harness::Checkpoints(const std::string& id) {
  std::vector<int64_t> steps;
  for (const v1::Checkpoint& checkpoint : Job(id).shelf().all()) {
    steps.push_back(checkpoint.step());
  }
  return steps;
}

std::vector<std::string> Harness::Events(const std::string& id) const {
  v1::ListEventsResponse page;
  Must(Must(History::Open(database()))->Read(id, 0, page));
  std::vector<std::string> lines;
  for (const v1::Event& event : page.events()) {
    lines.push_back(absl::StrCat(event.kind(), ": ", event.message()));
  }
  return lines;
}

}  // namespace vla::test
