#include "cli/command_line.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/client.h"
#include "cli/completion/shells.h"
#include "common/base/text.h"
#include "utf8_validity.h"

namespace vla {
namespace {

Syntax SyntaxOf(const CLI::App& command) {
  Syntax syntax = {command.get_name(), command.get_description(), {}, {}};
  for (const CLI::Option* option : command.get_options()) {
    // CLI11 hides what has no group.
    if (option->get_group().empty()) continue;
    Syntax::Argument& argument = syntax.arguments.emplace_back();
    for (const std::string& name : option->get_lnames())
      argument.flags.push_back("--" + name);
    for (const std::string& name : option->get_snames())
      argument.flags.push_back("-" + name);
    if (option->get_items_expected_max() > 0) {
      const std::string type = option->get_type_name();
      argument.value = type.empty() ? option->get_single_name() : type;
    }
    argument.description = option->get_description();
    argument.repeats = option->get_items_expected_max() > 1;
  }
  for (const CLI::App* inner : command.get_subcommands(nullptr)) {
    if (!inner->get_group().empty())
      syntax.commands.push_back(SyntaxOf(*inner));
  }
  return syntax;
}

// CLI11 reads "[a,b]" as two arguments, unless each letter is doubled.
std::string KeepWhole(const std::string& argument) {
  if (!argument.starts_with('[') || !argument.ends_with(']')) return argument;
  std::string doubled;
  for (const char letter : argument) doubled.append(2, letter);
  return doubled;
}

}  // namespace

CommandLine::CommandLine() {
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
  AddUpkeepCommands();
  group_ = "Shell";
  CLI::App& completion =
      Add("completion", "Print the script that completes vlactl in a shell",
          CompletionCommand);
  AddChoice(completion, "SHELL", options_.shell, {"bash", "zsh", "fish"}, "");
  completion.get_option("SHELL")->required();
  completion.footer(
      "For the running shell:\n"
      "  source <(vlactl completion bash)\n"
      "  source <(vlactl completion zsh)    # after compinit\n"
      "  vlactl completion fish | source");
  ReadNumbersAsDecimal(app_);
}

int CommandLine::Run(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments[0] == kCompleteCommand) {
    std::cout << AnswerShell(SyntaxOf(app_), std::span(arguments).subspan(1));
    return 0;
  }
  std::vector<std::string> last_first(arguments.size());
  std::ranges::transform(arguments, last_first.rbegin(), KeepWhole);
  try {
    app_.parse(last_first);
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
  if (!utf8_range::IsStructurallyValid(options_.job) && !Exists(options_.job)) {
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

void CommandLine::AddCommonOptions(CLI::App& command) {
  command.add_flag("--json", options_.json, "Print JSON, for scripts");
  command.add_option("--server", options_.server, "Talk to this coordinator")
      ->type_name("HOST:PORT");
}

CLI::App& CommandLine::Add(const std::string& name,
                           const std::string& description, Handler handler,
                           CLI::App* parent) {
  CLI::App& command =
      *(parent ? *parent : app_).add_subcommand(name, description);
  command.group(group_)->footer("");
  AddCommonOptions(command);
  handlers_[&command] = handler;
  return command;
}

CLI::App& CommandLine::AddForJob(const std::string& name,
                                 const std::string& description,
                                 Handler handler) {
  CLI::App& command = Add(name, description, handler);
  command.add_option("JOB", options_.job, "The job's id or name")
      ->type_name("")
      ->required();
  return command;
}

CLI::App& CommandLine::AddForJobs(const std::string& name,
                                  const std::string& description,
                                  Handler handler) {
  CLI::App& command = Add(name, description, handler);
  command
      .add_option("JOB", options_.jobs, "A job's id or name, or a group's name")
      ->type_name("");
  command
      .add_option("--group", options_.groups,
                  "A group, even if a job has the same name")
      ->type_name("GROUP")
      ->allow_extra_args(false);
  return command;
}

void CommandLine::AddOverrides(CLI::App& command) {
  command
      .add_option("--set", options_.overrides,
                  "Override a key; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void CommandLine::AddJobFile(CLI::App& command) {
  command.add_option("JOB.yaml", options_.job_file, "The job file")
      ->type_name("")
      ->required();
  AddOverrides(command);
}

void CommandLine::AddChoice(CLI::App& command, const std::string& flag,
                            std::string& value,
                            const std::vector<std::string>& choices,
                            const std::string& description) {
  command.add_option(flag, value, description)
      ->type_name(absl::StrJoin(choices, "|"))
      ->transform(CLI::IsMember(choices, CLI::ignore_case).description(""));
}

CLI::Option& CommandLine::AddDestination(CLI::App& command) {
  return *command.add_option("--to", options_.to, "A new or empty folder")
              ->type_name("DIR");
}

void CommandLine::AddPort(CLI::App& command, const std::string& flag,
                          std::optional<int>& port,
                          const std::string& description) {
  command.add_option(flag, port, description)
      ->type_name("P")
      ->check(CLI::Range(0, 65535).description(""));
}

CLI::Option& CommandLine::AddIndex(CLI::App& command, const std::string& flag,
                                   int64_t& index,
                                   const std::string& description) {
  return *command.add_option(flag, index, description)
              ->check(CLI::NonNegativeNumber.description(""));
}

// File names pad numbers with zeros, which CLI11 would take for octal.
void CommandLine::ReadNumbersAsDecimal(CLI::App& command) {
  const std::set<std::string> numbers = {"E", "F", "ID", "N", "P", "S"};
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

}  // namespace vla
