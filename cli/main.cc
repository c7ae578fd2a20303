// vlactl: the command line's grammar and help.
#include <cstdlib>
#include <exception>
#include <iostream>
#include <limits>
#include <map>
#include <set>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "common/base/text.h"
#include "utf8_validity.h"

namespace vla {
namespace {

using Handler = absl::Status (*)(Client&, const Options&);

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.footer(
        "`vlactl COMMAND --help` tells more. A JOB is an id, or a name that "
        "only "
        "one job has.\n\n"
        "Environment:\n"
        "  VLA_HOME    The state folder (default ~/.local/state/vla)\n"
        "  VLA_SERVER  HOST:PORT of a coordinator other than that of VLA_HOME\n"
        "  VLA_TOKEN   Its token, or else VLA_TOKEN_FILE names a file with "
        "it\n\n"
        "Exit status: 0 success, 1 the job or request failed, 2 bad usage or a "
        "bad job file.");
    app_.get_formatter()->enable_footer_formatting(false);
    AddCommonOptions(app_);
    AddDataCommands();
    AddTrainingCommands();
    AddPolicyCommands();
    AddReportingCommands();
    AddClusterCommands();
    AddAccessCommands();
    AddSimulatorCommands();
    ReadNumbersAsDecimal(app_);
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    if (app_.get_subcommands().empty()) {
      std::cerr << app_.help();
      return 2;
    }
    const char* server = std::getenv("VLA_SERVER");
    if (options_.server.empty() && server) options_.server = server;
    // No job has such a name, and Protobuf would refuse to carry it.
    if (!utf8_range::IsStructurallyValid(options_.job) &&
        !Exists(options_.job)) {
      options_.job = Printable(options_.job);
    }
    Client client(Home::FromEnvironment(), options_.server);
    const CLI::App* command = &app_;
    while (!command->get_subcommands().empty())
      command = command->get_subcommands()[0];
    const absl::Status status = handlers_.at(command)(client, options_);
    std::cout.flush();
    if (status.ok()) return std::cout ? 0 : 1;
    const std::string message(status.message().empty() ? status.ToString()
                                                       : status.message());
    for (const std::string_view line : absl::StrSplit(message, '\n')) {
      std::cerr << "vlactl: " << Printable(line) << '\n';
    }
    return absl::IsInvalidArgument(status) ? 2 : 1;
  }

 private:
  void AddCommonOptions(CLI::App& command) {
    command.add_flag("--json", options_.json, "Print JSON, for scripts");
    command.add_option("--server", options_.server, "Talk to this coordinator")
        ->type_name("HOST:PORT");
  }

  CLI::App& Add(const std::string& name, const std::string& description,
                Handler handler, CLI::App* parent = nullptr) {
    CLI::App& command =
        *(parent ? *parent : app_).add_subcommand(name, description);
    command.group(group_)->footer("");
    AddCommonOptions(command);
    handlers_[&command] = handler;
    return command;
  }

  CLI::App& AddForJob(const std::string& name, const std::string& description,
                      Handler handler) {
    CLI::App& command = Add(name, description, handler);
    command.add_option("JOB", options_.job, "The job's id or name")
        ->type_name("")
        ->required();
    return command;
  }

  void AddOverrides(CLI::App& command) {
    command
        .add_option("--set", options_.overrides,
                    "Override a key; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  void AddJobFile(CLI::App& command) {
    command.add_option("JOB.yaml", options_.job_file, "The job file")
        ->type_name("")
        ->required();
    AddOverrides(command);
  }

  void AddCheckpoint(CLI::App& command, const std::string& description) {
    command.add_option("--checkpoint", options_.checkpoint, description)
        ->type_name("latest|best|STEP");
  }

  void AddDataset(CLI::App& command) {
    command
        .add_option("--dataset", options_.dataset,
                    "For this data set's robot, if the job has several")
        ->type_name("NAME");
  }

  static void AddChoice(CLI::App& command, const std::string& flag,
                        std::string& value,
                        const std::vector<std::string>& choices,
                        const std::string& description) {
    command.add_option(flag, value, description)
        ->type_name(absl::StrJoin(choices, "|"))
        ->transform(CLI::IsMember(choices, CLI::ignore_case).description(""));
  }

  void AddWeights(CLI::App& command) {
    AddChoice(command, "--weights", options_.weights, {"ema", "trained"},
              "Default: the moving average, if there is one");
  }

  CLI::Option& AddDestination(CLI::App& command) {
    return *command.add_option("--to", options_.to, "A new or empty folder")
                ->type_name("DIR");
  }

  static void AddPort(CLI::App& command, const std::string& flag,
                      std::optional<int>& port,
                      const std::string& description) {
    command.add_option(flag, port, description)
        ->type_name("P")
        ->check(CLI::Range(0, 65535).description(""));
  }

  // File names pad numbers with zeros, which CLI11 would take for octal.
  static void ReadNumbersAsDecimal(CLI::App& command) {
    const std::set<std::string> numbers = {"E", "F", "ID", "N", "P"};
    for (CLI::Option* option : command.get_options()) {
      if (!numbers.contains(option->get_type_name())) continue;
      option->transform([](std::string text) {
        while (text.size() > 1 && text[0] == '0') text.erase(0, 1);
        return text;
      });
    }
    for (CLI::App* inner : command.get_subcommands(nullptr))
      ReadNumbersAsDecimal(*inner);
  }

  static CLI::Option& AddIndex(CLI::App& command, const std::string& flag,
                               int64_t& index, const std::string& description) {
    return *command.add_option(flag, index, description)
                ->check(CLI::NonNegativeNumber.description(""));
  }

  void AddPreview(CLI::App& data) {
    CLI::App& preview = Add("preview", "Draw a batch as the model will see it",
                            PreviewCommand, &data);
    AddJobFile(preview);
    preview.add_option("--step", options_.step, "Whose batch; default: 1")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000'000).description(""));
    preview.add_option("--to", options_.to, "Default: preview.png")
        ->type_name("FILE.png");
  }

  void AddDataCommands() {
    group_ = "Data";
    CLI::App& data = Add("data", "Check a data set, or look into it", nullptr);
    data.require_subcommand(1);
    CLI::App& check =
        Add("check", "Report every error, and what would spoil training",
            DataCheckCommand, &data);
    check.add_flag("--deep", options_.deep,
                   "Decode every frame, and not only a sample");
    check.footer("Exits with 1 if there are errors.");
    CLI::App& info = Add("info", "Summarise the episodes, features and tasks",
                         DataInfoCommand, &data);
    CLI::App& frame = Add("frame", "Write the picture that training would read",
                          DataFrameCommand, &data);
    AddIndex(frame, "--episode", options_.episode, "Default: 0").type_name("E");
    AddIndex(frame, "--frame", options_.frame, "Within the episode; default: 0")
        .type_name("F");
    frame
        .add_option("--camera", options_.camera,
                    "Its name, or the end of that; default: the only one")
        ->type_name("KEY");
    frame.add_option("--to", options_.to, "The file to write")
        ->type_name("FILE.png")
        ->required();
    AddPreview(data);
    CLI::App& init =
        Add("init", "Write a job file that fits a data set", InitCommand);
    init.add_option("--model", options_.model, "Default: act")
        ->type_name("FAMILY");
    init.add_option("--to", options_.to,
                    "Default: the data set's name, with .yaml")
        ->type_name("FILE");
    for (CLI::App* command : {&check, &info, &frame, &init}) {
      command
          ->add_option("DIR", options_.data_dir, "A LeRobot or CALVIN data set")
          ->type_name("")
          ->required();
    }
  }

  void AddTrainingCommands() {
    group_ = "Training";
    CLI::App& plan = Add(
        "plan", "Show a job's parameters, steps, memory and disk", PlanCommand);
    AddJobFile(plan);
    plan.add_option(
            "--host-ranks", options_.host_ranks,
            "The ranks on each host, for train.shard_within_host; default: all")
        ->type_name("N")
        ->check(CLI::Range(1, 4096).description(""));
    plan.footer(
        "Needs the data sets, but no cluster, no weights and no room for the "
        "model.");

    CLI::App& submit =
        Add("submit", "Queue a job, and print its id", SubmitCommand);
    AddJobFile(submit);
    submit.add_flag("--watch", options_.watch,
                    "Show progress until the job ends");
    submit
        .add_option("--submission-key", options_.submission_key,
                    "Submitting again with this key gives the same job")
        ->type_name("TEXT");
    submit.footer(
        "Starts the local cluster if need be. docs/job-file.md lists the "
        "keys.\n\n"
        "Example:\n"
        "  vlactl submit examples/act-small.yaml --set "
        "data.datasets.0.path=DIR "
        "--watch");

    AddForJob("watch", "Show a job's progress until it ends", WatchCommand)
        .footer(
            "Ctrl-C leaves the job running. Exits with 0 only if it "
            "succeeded.");
    AddForJob("wait", "Wait silently until a job ends", WaitCommand)
        .footer("Exits with 0 only if it succeeded.");
    AddForJob("cancel", "Make a job save a checkpoint and stop", CancelCommand)
        .add_option("--eval", options_.evaluation,
                    "Cancel this evaluation instead")
        ->type_name("ID");
    AddForJob("pause", "Make a job save a checkpoint and give up its slots",
              PauseCommand);
    CLI::App& resume = AddForJob(
        "resume", "Continue a job that is paused or has ended", ResumeCommand);
    AddOverrides(resume);
    resume.add_flag("--watch", options_.watch,
                    "Show progress until the job ends");
    resume.footer("Example:\n  vlactl resume JOB --set train.steps=20000");
    AddForJob("rm", "Delete a job, with its checkpoints and its history",
              RemoveCommand);
  }

  void AddPolicyCommands() {
    group_ = "Policies";
    CLI::App& eval =
        AddForJob("eval", "Ask for an evaluation, even while the job trains",
                  EvalCommand);
    AddCheckpoint(
        eval, "Default: latest, which a running job saves at its next step");
    eval.add_option("--suite", options_.suite,
                    "Default: that of evaluation.best, or else the first")
        ->type_name("NAME");
    eval.add_flag("--wait", options_.wait,
                  "Print the result, and exit with 0 only if there is one");
    AddForJob("evals", "List a job's evaluations and their results",
              EvalsCommand);

    const std::string best_or_latest =
        "Default: the best, if there is one, or else the latest";
    CLI::App& exporting = AddForJob(
        "export", "Write a policy in its upstream format", ExportCommand);
    AddDestination(exporting).required();
    AddCheckpoint(exporting, best_or_latest);
    AddDataset(exporting);
    AddWeights(exporting);
    AddChoice(exporting, "--dtype", options_.type, {"fp32", "bf16", "fp16"},
              "Default: the family's");
    exporting
        .add_option("--max-shard-size", options_.max_shard_bytes,
                    "Such as 500MB; default: the family's")
        ->type_name("SIZE")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->check(CLI::Range(int64_t{1}, int64_t{1} << 50).description(""));
    AddChoice(exporting, "--format", options_.format, {"safetensors", "bin"},
              "Default: safetensors");
    exporting.footer(
        "JOB may also be a checkpoint's folder, which needs no cluster.");

    CLI::App& serve =
        AddForJob("serve", "Serve a policy to robots, in openpi's protocol",
                  ServeCommand);
    AddCheckpoint(serve, best_or_latest);
    AddDataset(serve);
    AddWeights(serve);
    serve
        .add_option("--host", options_.host,
                    "Default: 127.0.0.1. Any but loopback needs a key")
        ->type_name("ADDRESS");
    AddPort(serve, "--port", options_.port,
            "Default: 8000; 0 gives a free one");
    serve
        .add_option(
            "--key-file", options_.key_file,
            "Holds the key that clients must give (default: VLA_API_KEY)")
        ->type_name("FILE");
    serve
        .add_option("--map", options_.map,
                    "The client's key for a feature; may be repeated")
        ->type_name("FEATURE=KEY")
        ->allow_extra_args(false);
    AddChoice(serve, "--device", options_.device, {"auto", "cpu", "cuda"},
              "Default: auto");
    serve.footer(
        "JOB may also be a checkpoint's folder or an exported one, which needs "
        "no cluster.\n\n"
        "Example:\n  vlactl serve JOB --map "
        "observation.images.top=observation/image");
  }

  void AddSimulatorCommands() {
    group_ = "Simulator";
    CLI::App& demo =
        Add("demo", "Record, train, survive a kill and evaluate, in one go",
            DemoCommand);
    AddDestination(demo).description(
        "A new or empty folder (default: in the state folder)");
    AddOverrides(demo);
    CLI::App& simulate =
        Add("simulate", "Record the scripted expert as a LeRobot data set",
            SimulateCommand);
    AddDestination(simulate).required();
    for (CLI::App* command : {&demo, &simulate}) {
      command
          ->add_option(
              "--episodes", options_.episodes,
              absl::StrCat("To record (default: ", options_.episodes, ")"))
          ->type_name("N")
          ->check(CLI::Range(1, 100'000).description(""));
    }
    simulate
        .add_option("--blocks", options_.blocks,
                    "On the table, 1 to 3 (default: 1)")
        ->type_name("N")
        ->check(CLI::Range(1, 3).description(""));
    simulate.add_option("--seed", options_.seed, "Default: 0")
        ->type_name("N")
        ->check(CLI::NonNegativeNumber.description(""));
  }

  void AddReportingCommands() {
    group_ = "Reports";
    Add("jobs", "List the jobs", JobsCommand);
    AddForJob("status", "Show where a job stands", StatusCommand);
    AddForJob("events", "List a job's starts, saves, warnings and failures",
              EventsCommand);
    CLI::App& logs =
        AddForJob("logs", "Print the output of a job's ranks and evaluations",
                  LogsCommand);
    logs.add_option("--rank", options_.rank, "Only this rank's")
        ->type_name("N");
    logs.add_option("--eval", options_.evaluation, "Only this evaluation's")
        ->type_name("ID")
        ->excludes("--rank");
    logs.add_flag("-f,--follow", options_.follow, "Go on until the job ends");
    CLI::App& metrics = AddForJob(
        "metrics", "List loss, gradient norm and rate by step", MetricsCommand);
    CLI::Option* last =
        metrics.add_option("--last", options_.last, "Only the last N steps")
            ->type_name("N")
            ->check(CLI::PositiveNumber.description(""));
    metrics
        .add_flag("--epochs", options_.epochs, "List finished epochs instead")
        ->excludes(last);
    AddForJob("checkpoints", "List a job's checkpoints, oldest first",
              CheckpointsCommand);
  }

  void AddClusterCommands() {
    group_ = "Cluster";
    CLI::App& up =
        Add("up", "Start the local coordinator and worker", UpCommand);
    up.add_option(
          "--slots", options_.slots,
          "Ranks that can run at once (default: one for each GPU, or two)")
        ->type_name("N")
        ->check(CLI::Range(1, 1024).description(""));
    AddPort(up, "--port", options_.port, "For gRPC; 0 gives a free one");
    AddPort(up, "--http-port", options_.http_port,
            "For /metrics and /healthz, likewise");
    up.add_option("--labels", options_.labels,
                  "What jobs can ask for in resources.labels")
        ->type_name("A,B")
        ->delimiter(',');
    up.add_flag("--run-commands,!--no-run-commands", options_.run_commands,
                "Run other users' command suites too, as this user");
    up.footer(
        "Starts only what is missing. The state folder keeps these choices.");
    Add("down", "Stop them; running jobs save, and go on at the next up",
        DownCommand);
    Add("workers", "List the workers and their slots", WorkersCommand);
    CLI::App& drain =
        Add("drain", "Move a worker's jobs away, and give it no more",
            DrainCommand);
    AddName(drain, "WORKER");
    drain.add_flag("--undo", options_.undo,
                   "Give it work again, also after a quarantine");
  }

  void AddName(CLI::App& command, const std::string& what) {
    command.add_option(what, options_.name)->type_name("")->required();
  }

  void AddAccessCommands() {
    group_ = "Access";
    CLI::App& share = Add(
        "share", "Open the cluster to other machines, with TLS", ShareCommand);
    share
        .add_option("--host", options_.host,
                    "The name or address by which they reach this one")
        ->type_name("HOST");
    share
        .add_option("--listen", options_.listen,
                    "The address to bind (default: all)")
        ->type_name("ADDRESS");
    AddPort(share, "--port", options_.port, "Default: 7452");
    share.add_flag("--undo", options_.undo, "Listen on loopback only again")
        ->excludes("--host");
    share.footer(
        "Makes the certificate, and prints the line that joins a worker. "
        "Training goes on meanwhile.");

    CLI::App& token = Add("token", "Create or revoke a token", nullptr);
    token.require_subcommand(1);
    CLI::App& create =
        Add("create", "Print a new token, once", CreateTokenCommand, &token);
    AddName(create, "NAME");
    create.add_option("--role", options_.role, "Default: user")
        ->type_name("admin|user|viewer|worker");
    AddName(
        Add("revoke", "End a token's use at once", RevokeTokenCommand, &token),
        "NAME");
    Add("tokens", "List the tokens' names and roles", TokensCommand);
  }

  CLI::App app_{"Trains robot policies on one machine or several.", "vlactl"};
  Options options_;
  std::string group_;
  std::map<const CLI::App*, Handler> handlers_;
};

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  // gRPC logs what our own messages say better.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  try {
    return vla::CommandLine().Run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "vlactl: " << vla::Printable(error.what()) << '\n';
    return 1;
  }
}
