// A real cluster in a temporary home, driven through vlactl.
#ifndef VLA_TESTS_SUPPORT_CLUSTER_H_
#define VLA_TESTS_SUPPORT_CLUSTER_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/base/process.h"
#include "nlohmann/json.hpp"
#include "tests/support/testing.h"

namespace vla::test {

using Json = nlohmann::json;
using Arguments = std::vector<std::string>;

struct Outcome {
  int code = 0;
  std::string out;
  std::string err;
};

// One of loopback that nothing has now.
int FreePort();

// False for a zombie too.
bool IsRunning(pid_t pid);

// One of our programs, with its output in files. Killed if it outlives this.
class Background {
 public:
  // `terminal`, if not negative, takes the place of standard output.
  explicit Background(Command command, int terminal = -1);
  ~Background();

  pid_t pid() const { return pid_; }
  std::string out() const { return Contents(files_ / "out"); }
  std::string err() const { return Contents(files_ / "err"); }
  Outcome Finish();

 private:
  TempDir files_;
  pid_t pid_ = 0;
};

class ClusterTest : public ::testing::Test {
 protected:
  // Leaves nothing running.
  void TearDown() override;

  fs::path home() const { return dir_ / "home"; }
  Command CommandFor(const std::string& program,
                     const Arguments& arguments) const;
  Outcome Run(const Arguments& arguments) const;
  // Adds --json, and throws unless the command succeeds.
  Json Ask(Arguments arguments) const;
  // On free ports.
  Json Up(int slots = 2) const;

  // A tiny ACT for 8 steps on two ranks. Its data set is made on first use, by
  // default without a camera, which makes a step take milliseconds.
  fs::path JobFile() const;
  void RecordWithCamera() const;
  // `settings` are KEY=VALUE. Returns the id.
  std::string Submit(const Arguments& settings = {}) const;
  // Submits a job that is still running when the test ends, and awaits a step.
  std::string SubmitEndless(Arguments settings = {}) const;
  std::string Train(const Arguments& settings = {}) const;

  // Runs a further worker, and returns once it has joined.
  std::unique_ptr<Background> AddWorker(const std::string& name,
                                        Arguments flags = {}) const;
  Json Worker(const std::string& name) const;
  std::string AwaitEvent(const std::string& job, const std::string& kind) const;

  Json Status(const std::string& job) const { return Ask({"status", job}); }
  // Returns the status, once a step of that attempt is past `step`.
  Json AwaitStep(const std::string& job, int64_t step, int attempt = 1) const;
  pid_t RankPid(const std::string& job, int rank) const;
  std::vector<std::string> Events(const std::string& job,
                                  const std::string& kind) const;
  std::vector<double> History(const std::string& job,
                              const std::string& key) const;
  fs::path LastCheckpoint(const std::string& job) const;

  // The same final weights and optimizer state, and the same history, with each
  // step once.
  void ExpectSameRun(const std::string& job, const std::string& unbroken) const;

  TempDir dir_;
};

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_CLUSTER_H_
