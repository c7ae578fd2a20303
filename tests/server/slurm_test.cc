// The pool's file, the calls of Slurm's commands, and what a worker is granted.
#include <cstdlib>
#include <map>

#include "common/slurm/pool_file.h"
#include "server/slurm/slurm_client.h"
#include "tests/support/testing.h"
#include "worker/agent/slots.h"

namespace vla::test {
namespace {

constexpr char kLeastPool[] =
    "output_dir: /shared\ncores_per_node: 4\ntime_limit_minutes: 10\n";

class SlurmTest : public ::testing::Test {
 protected:
  ~SlurmTest() override {
    for (const auto& [name, value] : saved_) Put(name, value);
  }

  absl::StatusOr<std::optional<v1::SlurmPool>> Read(const std::string& text) {
    Write(dir_ / "slurm.yaml", text);
    return ReadSlurmPool(Home(dir_.path()));
  }

  // Until the test's end.
  void Set(const std::string& name, const std::optional<std::string>& value) {
    const char* old = std::getenv(name.c_str());
    saved_.try_emplace(name,
                       old ? std::optional<std::string>(old) : std::nullopt);
    Put(name, value);
  }

  // It becomes the only program in PATH.
  void Fake(const std::string& program, const std::string& script) {
    fs::permissions(Write(dir_ / program, "#!/bin/sh\n" + script),
                    fs::perms::owner_all);
    Set("PATH", dir_.path());
  }

 private:
  static void Put(const std::string& name,
                  const std::optional<std::string>& value) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }

  TempDir dir_;
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(SlurmTest, TheExampleBecomesSbatchsOptions) {
  v1::SlurmPool pool =
      *Must(Read(Contents(SourcePath("deploy/slurm/slurm.yaml"))));
  pool.add_sbatch_args("--gres=tmp:10");
  EXPECT_THAT(SbatchArguments(pool, "name", "/script", "login:7452"),
              ::testing::IsSupersetOf(
                  {"--partition=gpu", "--account=robotics",
                   "--gres=gpu:h100:4,tmp:10", "--cpus-per-task=32",
                   "--mem=262144M", "--time=480", "--signal=B:TERM@300",
                   "--qos=normal", "--labels=h100", "--norun_commands"}));
}

TEST_F(SlurmTest, ReadsAFileFromWindowsAndFitsTheSaveToTheLimit) {
  const v1::SlurmPool pool =
      *Must(Read("\xEF\xBB\xBFOutput_Dir: /shared\r\nCORES_PER_NODE: 4\r\n"
                 "time-limit-minutes: 10\r\nslots_per_node: 2\r\n"));
  EXPECT_EQ(pool.save_seconds(), 150);
  EXPECT_EQ(SlotsPerNode(pool), 2);
}

TEST_F(SlurmTest, ErrorsNameTheFileTheKeyAndTheRemedy) {
  for (const auto& [lines, error] : std::map<std::string, std::string>{
           {"", "add gpus_per_node or slots_per_node"},
           {"partiton: a",
            "slurm.yaml:4: partiton: unknown key; the nearest valid one is "
            "partition"},
           {"gpus_per_node: 1\nslots_per_node: 1", "keep one"},
           {"gpus_per_node: 8",
            "slurm.yaml:2: cores_per_node: must be at least 8"},
           {"slots_per_node: 1\ngpu_type: a", "gpu_type: needs gpus_per_node"},
           {"slots_per_node: 1\nsave_seconds: 301", "must be at most 300"},
           {"slots_per_node: 1\nmax_nodes: 0", "slurm.yaml:5: max_nodes: "},
           {"slots_per_node: 1\nsbatch_args: [--qos a]", "one long option"},
           {"slots_per_node: 1\nsbatch_args: [--time=5]",
            "use the key time_limit_minutes"},
           {"slots_per_node: 1\nsbatch_args: [--job=a]",
            "cannot work with --job"}}) {
    EXPECT_THAT(ErrorOf(Read(kLeastPool + lines)), HasSubstr(error));
  }
  EXPECT_THAT(ErrorOf(Read("words")), HasSubstr("not a pool file"));
}

TEST_F(SlurmTest, ReadsOnlyItsOwnJobsFromTheQueue) {
  const std::vector<SlurmJob> jobs = ParseQueue(
      "1|other|RUNNING|5|9|None\n2|our-a|RUNNING|5|9|None\n"
      "3|our-b|PENDING|6|99|ReqNodeNotAvail, Reserved\n"
      "4_[1-9]|our-c|PENDING|6|N/A|None\nnoise\n",
      "our-");
  ASSERT_EQ(jobs.size(), 2);
  EXPECT_EQ(jobs[0].allocation.ends_ms(), 9000);
  EXPECT_EQ(jobs[1].name, "our-b");
  EXPECT_EQ(jobs[1].allocation.ends_ms(), 0);
  EXPECT_EQ(jobs[1].allocation.reason(), "ReqNodeNotAvail, Reserved");
}

TEST_F(SlurmTest, ACallThatFailsOrHangsSaysSo) {
  const absl::Notification stop;
  Set("SBATCH_WAIT", "1");
  Fake("sbatch", "echo Welcome; echo \"$SBATCH_WAIT$VLA_TOKEN;cluster\"");
  EXPECT_EQ(Must(SlurmClient(stop).Submit({}, "42")), "42");
  Fake("sbatch", "printf 'sbatch: error: a\\nsbatch: error: b\\n' >&2; exit 1");
  EXPECT_EQ(ErrorOf(SlurmClient(stop).Submit({}, "")), "sbatch failed: a; b");
  EXPECT_THAT(ErrorOf(SlurmClient(stop).Cancel("a")),
              HasSubstr("scancel is not in the coordinator's PATH"));
  Fake("squeue", "/bin/sleep 600");
  EXPECT_THAT(ErrorOf(SlurmClient(stop, absl::Milliseconds(50)).List("a")),
              HasSubstr("squeue gave no answer"));
}

TEST_F(SlurmTest, AWorkerTakesOnlyWhatItWasGranted) {
  constexpr char kWhole[] =
      "0, GPU-a, 1, A\n1, GPU-b, 1, B\n2, GPU-c, 1, C\n3, GPU-d, 1, D\n";
  constexpr char kInCgroup[] = "0, GPU-c, 1, C\n1, GPU-d, 1, D\n";
  const auto granted = [](const char* listing) {
    std::string names;
    for (const v1::Slot& gpu : SlurmGrant::FromEnvironment()->Choose(listing))
      names += gpu.gpu_name();
    return names;
  };
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS",
                           "SLURM_STEP_GPUS", "SLURM_STEP_ID"})
    Set(name, std::nullopt);
  Set("SLURMD_NODENAME", "node");
  EXPECT_EQ(granted(kWhole), "");
  Set("SLURM_JOB_GPUS", "2,3");
  EXPECT_EQ(granted(kWhole), "CD");
  EXPECT_EQ(granted(kInCgroup), "CD");
  Set("CUDA_VISIBLE_DEVICES", "0,1");
  EXPECT_EQ(granted(kInCgroup), "CD");
  Set("CUDA_VISIBLE_DEVICES", "NoDevFiles");
  EXPECT_EQ(granted("0, GPU-a, 1, A\n"), "");

  Set("SLURM_CPUS_ON_NODE", "1");
  EXPECT_EQ(CountCores(), 1);
  Set("SLURM_CPUS_ON_NODE", "8");
  Set("SLURM_CPUS_PER_TASK", "2");
  EXPECT_EQ(SlurmGrant::FromEnvironment()->cores, 8);
  Set("SLURM_STEP_ID", "0");
  EXPECT_EQ(SlurmGrant::FromEnvironment()->cores, 2);
}

}  // namespace
}  // namespace vla::test
