#ifndef VLA_TESTS_SERVER_HARNESS_H_
#define VLA_TESTS_SERVER_HARNESS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/core/coordinator.h"
#include "server/store/store.h"
#include "tests/support/testing.h"

namespace vla::test {

// A core with a real store behind it, and a clock that only tests move. Every
// call commits.
class Harness {
 public:
  Harness();

  Coordinator& core() { return *core_; }
  fs::path database() const { return dir_ / "state.db"; }
  int64_t now_ms() const { return now_ms_; }

  void Commit();
  void Advance(int64_t milliseconds);
  // As after a kill: all that is left is what was stored.
  void Restart();
  // Restarts with it.
  void SetPool(NodePool pool);

  void Connect(const std::string& worker, int slots = 2,
               const std::string& incarnation = "first", bool gpus = false);
  // `more` is further fields of its identity, in text format.
  void Join(const std::string& worker, const std::string& more);
  void Disconnect(const std::string& worker);

  // `changes` are to a job of 100 steps, in text format.
  static v1::SubmitJobRequest Request(const std::string& key,
                                      const std::string& changes = "");
  void Submit(const std::string& id, const std::string& changes = "");

  void Send(const std::string& worker, v1::WorkerReport report);
  // A RankReport in text format, by default from the current attempt.
  void Rank(const std::string& id, int rank, const std::string& report);
  void StartTraining(const std::string& id, int64_t from_step);
  void Steps(const std::string& id, int64_t up_to);
  void Save(const std::string& id, int64_t step,
            const std::vector<std::string>& due_suites = {});
  void ExitAll(const std::string& id);
  // Returns the paths.
  std::vector<std::string> ConfirmDeletions(const std::string& worker);

  JobMachine& Job(const std::string& id) { return *Must(core_->FindJob(id)); }
  const v1::JobStatus& Status(const std::string& id) {
    return Job(id).status();
  }
  std::string State(const std::string& id);
  // As worker and slot: "w0".
  std::vector<std::string> Placed(const std::string& id);
  std::vector<int64_t> Checkpoints(const std::string& id);
  // As "kind: message".
  std::vector<std::string> Events(const std::string& id) const;

 private:
  TempDir dir_;
  int64_t now_ms_ = 1'000'000;
  std::optional<NodePool> pool_;
  std::optional<Store> store_;
  std::optional<Coordinator> core_;
  std::map<std::string, int64_t> sequences_;
};

}  // namespace vla::test

#endif  // VLA_TESTS_SERVER_HARNESS_H_
