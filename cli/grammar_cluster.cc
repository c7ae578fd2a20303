// The commands for the cluster, and access to it.
#include "cli/allocations.h"
#include "cli/command_line.h"

namespace vla {

void CommandLine::AddClusterCommands() {
  group_ = "Cluster";
  CLI::App& up = Add("up", "Start the local coordinator and worker", UpCommand);
  up.add_option(
        "--slots", options_.slots,
        "Ranks that can run at once (default: one for each GPU, or two)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  AddPort(up, "--port", options_.port, "For gRPC; 0 gives a free one");
  AddPort(up, "--http-port", options_.http_port,
          "For the web page, /metrics and /healthz, likewise");
  up.add_option("--labels", options_.labels,
                "What jobs can ask for in resources.labels")
      ->type_name("A,B")
      ->delimiter(',');
  up.add_flag("--run-commands,!--no-run-commands", options_.run_commands,
              "Run other users' command jobs and suites too, as this user");
  up.footer(
      "Starts only what is missing. The state folder keeps these choices.");
  Add("down", "Stop them; running jobs save, and go on at the next up",
      DownCommand);
  Add("workers", "List the workers and their slots", WorkersCommand);
  Add("allocations", "List the nodes that the coordinator has asked Slurm for",
      AllocationsCommand);
  CLI::App& drain = Add(
      "drain", "Move a worker's jobs away, and give it no more", DrainCommand);
  AddName(drain, "WORKER");
  drain.add_flag("--undo", options_.undo,
                 "Give it work again, also after a quarantine");
}

void CommandLine::AddAccessCommands() {
  group_ = "Access";
  CLI::App& share = Add("share", "Open the cluster to other machines, with TLS",
                        ShareCommand);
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

void CommandLine::AddName(CLI::App& command, const std::string& what) {
  command.add_option(what, options_.name)->type_name("")->required();
}

}  // namespace vla
