#ifndef VLA_CLI_COMMAND_LINE_H_
#define VLA_CLI_COMMAND_LINE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "cli/commands.h"

namespace vla {

// vlactl's grammar and help.
class CommandLine {
 public:
  CommandLine();

  // Returns the exit status.
  int Run(int argc, char** argv);

 private:
  using Handler = absl::Status (*)(Client&, const Options&);

  void AddCommonOptions(CLI::App& command);
  CLI::App& Add(const std::string& name, const std::string& description,
                Handler handler, CLI::App* parent = nullptr);
  CLI::App& AddForJob(const std::string& name, const std::string& description,
                      Handler handler);
  // For any number of jobs and groups, which SelectJobs() finds.
  CLI::App& AddForJobs(const std::string& name, const std::string& description,
                       Handler handler);
  void AddOverrides(CLI::App& command);
  void AddJobFile(CLI::App& command);
  static void AddChoice(CLI::App& command, const std::string& flag,
                        std::string& value,
                        const std::vector<std::string>& choices,
                        const std::string& description);
  CLI::Option& AddDestination(CLI::App& command);
  static void AddPort(CLI::App& command, const std::string& flag,
                      std::optional<int>& port, const std::string& description);
  static CLI::Option& AddIndex(CLI::App& command, const std::string& flag,
                               int64_t& index, const std::string& description);
  static void ReadNumbersAsDecimal(CLI::App& command);

  // grammar_data.cc
  void AddDataCommands();
  void AddInit();
  void AddPreview(CLI::App& data);
  void AddSimulatorCommands();

  // grammar_jobs.cc
  void AddTrainingCommands();
  void AddReportingCommands();
  void AddCompare();

  // grammar_policies.cc
  void AddPolicyCommands();
  void AddExport();
  void AddServe();
  void AddPredict();
  void AddCheckpoint(CLI::App& command, const std::string& description);
  void AddModelChoice(CLI::App& command);
  // Returns its --seed.
  CLI::Option& AddInference(CLI::App& command);

  // grammar_upkeep.cc
  void AddUpkeepCommands();

  // grammar_cluster.cc
  void AddClusterCommands();
  void AddAccessCommands();
  void AddName(CLI::App& command, const std::string& what);

  CLI::App app_{"Trains robot policies on one machine or several.", "vlactl"};
  Options options_;
  std::string group_;
  std::map<const CLI::App*, Handler> handlers_;
};

}  // namespace vla

#endif  // VLA_CLI_COMMAND_LINE_H_
