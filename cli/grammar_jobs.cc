// The commands for training, and its reports.
#include "cli/command_line.h"

namespace vla {

void CommandLine::AddTrainingCommands() {
  group_ = "Training";
  CLI::App& schema = Add(
      "schema", "Print the job file's JSON Schema, for editors", SchemaCommand);
  schema
      .add_flag("--markdown", options_.markdown,
                "Print the reference of every key instead")
      ->excludes("--json");
  schema.footer(
      "Example:\n  vlactl schema > job.schema.json\n"
      "and as a job file's first line:\n  # yaml-language-server: "
      "$schema=job.schema.json");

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
  submit
      .add_option("--sweep", options_.sweeps,
                  "A job for each value; repeat it for a grid")
      ->type_name("KEY=A,B,C")
      ->allow_extra_args(false);
  submit
      .add_option("--group", options_.group,
                  "The group to join; a sweep's default is a new one")
      ->type_name("GROUP");
  submit.add_flag("--watch", options_.watch,
                  "Show progress until the job ends");
  submit
      .add_option("--submission-key", options_.submission_key,
                  "Submitting again with this key gives the same job")
      ->type_name("TEXT");
  submit.footer(
      "Starts the local cluster if need be. docs/job-reference.md lists the "
      "keys.\n\n"
      "Examples:\n"
      "  vlactl submit job.yaml --sweep train.optimizer.lr=1e-4,3e-4 --sweep "
      "train.seed=0,1\n"
      "  vlactl submit examples/act-small.yaml --set "
      "data.datasets.0.path=DIR "
      "--watch");

  AddForJobs("watch", "Show the progress of jobs until they end", WatchCommand)
      .footer(
          "Ctrl-C leaves them running. Exits with 0 only if all "
          "succeeded.");
  AddForJobs("wait", "Wait silently until jobs end", WaitCommand)
      .footer("Exits with 0 only if all succeeded.");
  AddForJobs("cancel", "Make jobs save a checkpoint and stop", CancelCommand)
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

void CommandLine::AddCompare() {
  CLI::App& compare = AddForJobs(
      "compare", "Show the settings in which jobs differ, and their results",
      CompareCommand);
  CLI::Option* sort =
      compare
          .add_option("--sort", options_.sort,
                      "By a setting or a result, the smallest first")
          ->type_name("NAME");
  compare.add_flag("--descending", options_.descending, "The largest first")
      ->needs(sort);
  compare.add_flag("--all", options_.all,
                   "Show every result, and long settings whole");
  compare.footer(
      "Example:\n  vlactl compare GROUP --sort SUITE/success_rate "
      "--descending");
}

void CommandLine::AddReportingCommands() {
  group_ = "Reports";
  AddForJobs("jobs", "List all jobs, or those of a group", JobsCommand);
  AddCompare();
  AddForJob("status", "Show where a job stands", StatusCommand);
  AddForJobs("open", "Open the web page, with curves and rollouts", OpenCommand)
      .footer(
          "Prints a link that signs a browser in for 30 days, to read alone. "
          "Several jobs are laid over one another.")
      ->add_flag("!--no-browser", options_.browser, "Only print the link");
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
  metrics
      .add_option("--last", options_.last, "Only the last N steps or epochs")
      ->type_name("N")
      ->check(CLI::PositiveNumber.description(""));
  metrics
      .add_option("--after", options_.after, "Only those after step or epoch N")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""))
      ->excludes("--last");
  metrics.add_flag("--epochs", options_.epochs, "List finished epochs instead");
  metrics.add_flag("--csv", options_.csv,
                   "Print CSV, with every value in full");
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
