// vlactl's commands. An InvalidArgument error is the user's slip, and gives
// exit status 2; any other gives 1.
#ifndef VLA_CLI_COMMANDS_H_
#define VLA_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "proto/sampling.pb.h"

namespace vla {

class Client;

// The command line. Each command reads its own part.
struct Options {
  std::string server;
  bool json = false;
  std::string job;
  // jobs, compare, wait, watch and cancel
  std::vector<std::string> jobs;
  std::vector<std::string> groups;

  // up
  std::optional<int> slots;
  std::optional<int> port;
  std::optional<int> http_port;
  std::optional<std::vector<std::string>> labels;
  std::optional<bool> run_commands;
  // share
  std::string listen = "0.0.0.0";
  // drain and token
  std::string name;
  std::string role = "user";
  // drain and share
  bool undo = false;
  // submit and resume
  std::string job_file;
  std::vector<std::string> overrides;
  std::string submission_key;
  bool watch = false;
  std::vector<std::string> sweeps;
  std::optional<std::string> group;
  // compare
  std::string sort;
  bool descending = false;
  bool all = false;
  // completion
  std::string shell;
  // profile
  int steps = 3;
  // logs and profile
  std::optional<int> rank;
  // logs and cancel
  std::optional<int64_t> evaluation;
  bool follow = false;
  // metrics
  std::optional<int64_t> last;
  bool epochs = false;
  bool csv = false;
  // metrics and evals
  std::optional<int64_t> after;
  // export, serve, predict and eval
  std::string checkpoint;
  // export, serve and predict
  std::string dataset;
  std::string weights;
  // export
  std::string type;
  std::optional<int64_t> max_shard_bytes;
  std::string format;
  bool adapter = false;
  // export, predict, simulate and demo
  std::string to;
  // eval
  std::string suite;
  bool wait = false;
  // serve and share
  std::string host;
  // serve
  std::string key_file;
  std::vector<std::string> map;
  std::string preset;
  // serve and predict
  std::string device = "auto";
  std::optional<std::string> text;
  v1::PictureSampling pictures;
  // predict
  std::vector<std::string> images;
  std::optional<std::string> scene;
  int best_of = 1;
  v1::TextSampling words;
  // serve, predict and simulate
  std::optional<int64_t> seed;
  // simulate and demo
  int episodes = 300;
  int blocks = 1;
  int rooms = 0;
  // data
  std::string data_dir;
  bool deep = false;
  int64_t episode = 0;
  int64_t frame = 0;
  std::string camera;
  int64_t step = 1;
  // init
  std::string model;
  std::string lerobot_config;
  // open
  bool browser = true;
  // backup
  bool force = false;
  // schema
  bool markdown = false;
  // plan
  int host_ranks = 0;
};

// cluster.cc
absl::Status UpCommand(Client& client, const Options& options);
absl::Status DownCommand(Client& client, const Options& options);
absl::Status WorkersCommand(Client& client, const Options& options);
absl::Status DrainCommand(Client& client, const Options& options);
absl::Status RequireLocal(const Client& client);
// Starts whatever is missing of the home's coordinator and worker, and says so
// on standard error.
absl::Status EnsureLocalCluster(Client& client);

// access.cc
absl::Status ShareCommand(Client& client, const Options& options);
absl::Status CreateTokenCommand(Client& client, const Options& options);
absl::Status RevokeTokenCommand(Client& client, const Options& options);
absl::Status TokensCommand(Client& client, const Options& options);

// control.cc
absl::Status SubmitCommand(Client& client, const Options& options);
absl::Status WaitCommand(Client& client, const Options& options);
absl::Status WatchCommand(Client& client, const Options& options);
absl::Status CancelCommand(Client& client, const Options& options);
absl::Status PauseCommand(Client& client, const Options& options);
absl::Status ResumeCommand(Client& client, const Options& options);
absl::Status RemoveCommand(Client& client, const Options& options);

// status.cc
absl::Status JobsCommand(Client& client, const Options& options);
absl::Status StatusCommand(Client& client, const Options& options);

// comparison.cc
absl::Status CompareCommand(Client& client, const Options& options);

// completion/shells.cc
absl::Status CompletionCommand(Client& client, const Options& options);

// web_page.cc
absl::Status OpenCommand(Client& client, const Options& options);

// history.cc
absl::Status EventsCommand(Client& client, const Options& options);
absl::Status LogsCommand(Client& client, const Options& options);
absl::Status MetricsCommand(Client& client, const Options& options);
absl::Status CheckpointsCommand(Client& client, const Options& options);

// profile.cc
absl::Status ProfileCommand(Client& client, const Options& options);

// data.cc
absl::Status DataCheckCommand(Client& client, const Options& options);
absl::Status DataInfoCommand(Client& client, const Options& options);
absl::Status DataFrameCommand(Client& client, const Options& options);
// The folder that a DIR argument stands for.
absl::StatusOr<fs::path> ResolveDataset(const std::string& argument);

// export.cc
absl::Status ExportCommand(Client& client, const Options& options);

// preflight.cc
absl::Status InitCommand(Client& client, const Options& options);
absl::Status PlanCommand(Client& client, const Options& options);
absl::Status PreviewCommand(Client& client, const Options& options);

// schema.cc
absl::Status SchemaCommand(Client& client, const Options& options);

// evaluate.cc
absl::Status EvalCommand(Client& client, const Options& options);
absl::Status EvalsCommand(Client& client, const Options& options);
absl::Status CancelEvaluation(Client& client, const Options& options);

// serve.cc
absl::Status ServeCommand(Client& client, const Options& options);

// predict.cc
absl::Status PredictCommand(Client& client, const Options& options);

// backup.cc, doctor.cc and version.cc
absl::Status BackupCommand(Client& client, const Options& options);
absl::Status DoctorCommand(Client& client, const Options& options);
absl::Status VersionCommand(Client& client, const Options& options);

// demo.cc
absl::Status SimulateCommand(Client& client, const Options& options);
absl::Status DemoCommand(Client& client, const Options& options);

}  // namespace vla

#endif  // VLA_CLI_COMMANDS_H_
