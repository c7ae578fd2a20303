#include "tests/support/cluster.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "tests/support/recording.h"

namespace vla::test {

int FreePort() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), generic, size) != 0 ||
      getsockname(probe.get(), generic, &size) != 0)
    return 0;
  return ntohs(address.sin_port);
}

bool IsRunning(pid_t pid) {
  const auto status = ReadFile(absl::StrCat("/proc/", pid, "/status"), 1 << 20);
  return status.ok() && !absl::StrContains(*status, "State:\tZ");
}

Background::Background(Command command, int terminal) {
  const Descriptor out = Must(OpenFile(files_ / "out", O_WRONLY | O_CREAT));
  const Descriptor err = Must(OpenFile(files_ / "err", O_WRONLY | O_CREAT));
  command.outputs = {terminal >= 0 ? terminal : out.get(), err.get()};
  pid_ = Must(Spawn(command));
}

Background::~Background() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  WaitForExit(pid_);
}

Outcome Background::Finish() {
  const int code = WaitForExit(std::exchange(pid_, 0)).code();
  return {code, out(), Contents(files_ / "err")};
}

void ClusterTest::TearDown() {
  if (HasFailure() && Exists(home() / "server.log")) {
    std::cerr << Contents(home() / "server.log") << Run({"jobs", "--json"}).out;
  }
  EXPECT_EQ(Run({"down"}).code, 0);
}

Command ClusterTest::CommandFor(const std::string& program,
                                const Arguments& arguments) const {
  Command command = {.arguments = arguments,
                     .environment = {{"VLA_HOME", home()},
                                     {"VLA_SERVER", std::nullopt},
                                     {"VLA_TOKEN", std::nullopt},
                                     {"CUDA_VISIBLE_DEVICES", ""},
                                     {"TERM", "xterm"}},
                     .working_dir = dir_.path()};
  command.arguments.insert(command.arguments.begin(), SiblingProgram(program));
  return command;
}

Outcome ClusterTest::Run(const Arguments& arguments) const {
  return Background(CommandFor("vlactl", arguments)).Finish();
}

Json ClusterTest::Ask(Arguments arguments) const {
  arguments.emplace_back("--json");
  const Outcome outcome = Run(arguments);
  if (outcome.code != 0)
    throw std::runtime_error(arguments[0] + ": " + outcome.err);
  return Json::parse(outcome.out);
}

Json ClusterTest::Up(int slots) const {
  return Ask({"up", "--port", "0", "--http-port", "0", "--slots",
              absl::StrCat(slots)});
}

void ClusterTest::RecordWithCamera() const { WriteRecording(dir_ / "data"); }

fs::path ClusterTest::JobFile() const {
  if (!Exists(dir_ / "data")) WriteRecording(dir_ / "data", {.cameras = {}});
  return Write(dir_ / "tiny.yaml", R"(
model:
  act: {chunk_size: 4, dim_model: 16, n_heads: 2, dim_feedforward: 32,
        n_encoder_layers: 1, n_vae_encoder_layers: 1, latent_dim: 4}
data:
  datasets: [{path: data}]
train:
  steps: 8
  batch_size: 6
  micro_batch_size: 2
  optimizer: {lr: 1e-3}
checkpoint: {every_steps: 4}
resources: {ranks: 2, threads: 1}
)");
}

std::string ClusterTest::Submit(const Arguments& settings) const {
  Arguments arguments = {"submit", JobFile()};
  for (const std::string& setting : settings) {
    arguments.insert(arguments.end(), {"--set", setting});
  }
  return Ask(arguments)["id"];
}

std::string ClusterTest::SubmitEndless(Arguments settings) const {
  settings.insert(settings.begin(),
                  {"train.steps=1e8", "checkpoint.every_steps=1e8"});
  const std::string job = Submit(settings);
  AwaitStep(job, 1);
  return job;
}

std::string ClusterTest::Train(const Arguments& settings) const {
  return Ask({"wait", Submit(settings)})["id"];
}

Json ClusterTest::AwaitStep(const std::string& job, int64_t step,
                            int attempt) const {
  Json status;
  WaitUntil(absl::StrCat("attempt ", attempt, " is at step ", step), [&] {
    status = Status(job);
    if (!status["ended_at"].is_null()) throw std::runtime_error(status.dump());
    return status["attempt"] == attempt && status["state"] == "running" &&
           status["step"] >= step && !status["last_step"].is_null();
  });
  return status;
}

std::unique_ptr<Background> ClusterTest::AddWorker(const std::string& name,
                                                   Arguments flags) const {
  flags.push_back("--name=" + name);
  auto worker = std::make_unique<Background>(CommandFor("vla-worker", flags));
  WaitUntil(name + " has joined",
            [&] { return Worker(name)["pid"] == worker->pid(); });
  return worker;
}

Json ClusterTest::Worker(const std::string& name) const {
  for (const Json& worker : Ask({"workers"})) {
    if (worker["name"] == name) return worker;
  }
  return {};
}

std::string ClusterTest::AwaitEvent(const std::string& job,
                                    const std::string& kind) const {
  WaitUntil("there is an event " + kind,
            [&] { return !Events(job, kind).empty(); });
  return Events(job, kind)[0];
}

pid_t ClusterTest::RankPid(const std::string& job, int rank) const {
  return Status(job).at("ranks").at(rank).at("pid");
}

std::vector<std::string> ClusterTest::Events(const std::string& job,
                                             const std::string& kind) const {
  std::vector<std::string> messages;
  for (const Json& event : Ask({"events", job})) {
    if (event["kind"] == kind) messages.push_back(event["message"]);
  }
  return messages;
}

std::vector<double> ClusterTest::History(const std::string& job,
                                         const std::string& key) const {
  std::vector<double> values;
  for (const Json& step : Ask({"metrics", job})) values.push_back(step.at(key));
  return values;
}

fs::path ClusterTest::LastCheckpoint(const std::string& job) const {
  return Ask({"checkpoints", job}).back().at("path").get<std::string>();
}

void ClusterTest::ExpectSameRun(const std::string& job,
                                const std::string& unbroken) const {
  const fs::path actual = LastCheckpoint(job);
  const fs::path expected = LastCheckpoint(unbroken);
  for (const std::string& file : NamesIn(expected)) {
    if (!file.ends_with(".safetensors")) continue;
    EXPECT_TRUE(Contents(actual / file) == Contents(expected / file))
        << file << " differs";
  }
  std::vector<double> each_once(Status(unbroken)["total_steps"].get<size_t>());
  std::iota(each_once.begin(), each_once.end(), 1);
  EXPECT_EQ(History(job, "step"), each_once);
  for (const char* key : {"loss", "grad_norm", "lr", "epoch"}) {
    EXPECT_EQ(History(job, key), History(unbroken, key)) << key;
  }
  EXPECT_EQ(Ask({"metrics", job, "--epochs"}),
            Ask({"metrics", unbroken, "--epochs"}));
}

}  // namespace vla::test
