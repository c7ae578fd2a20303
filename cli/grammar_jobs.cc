// The commands for training, and its reports.
#include "cli/command_line.h"

namespace vla {

void CommandLine::AddTrainingCommands() {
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

void CommandLine::AddReportingCommands() {
  group_ = "Reports";
  Add("jobs", "List the jobs", JobsCommand);
  AddForJob("status", "Show where a job stands", StatusCommand);
  AddForJob("events", "List a job's starts, saves, warnings and failures",
            EventsCommand);
  CLI::App& logs = AddForJob(
      "logs", "Print the output of a job's ranks and evaluations", LogsCommand);
  logs.add_option("--rank", options_.rank, "Only this rank's")->type_name("N");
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
  metrics.add_flag("--epochs", options_.epochs, "List finished epochs instead")
      ->excludes(last);
  AddForJob("checkpoints", "List a job's checkpoints, oldest first",
            CheckpointsCommand);
  CLI::App& profile = AddForJob(
      "profile", "Trace a running job, and list its costliest operations",
      ProfileCommand);
  profile
      .add_option("--steps", options_.steps, "How many, up to 100; default: 3")
      ->type_name("N");
  profile.add_option("--rank", options_.rank, "Whose; default: 0")
      ->type_name("N");
  profile.footer("The trace goes into the job's folder. Perfetto opens it.");
}

}  // namespace vla
