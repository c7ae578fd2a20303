// The commands for data sets, and the simulator.
#include "cli/command_line.h"

namespace vla {

void CommandLine::AddDataCommands() {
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
  for (CLI::App* command : {&check, &info, &frame}) {
    command
        ->add_option("DIR", options_.data_dir, "A LeRobot or CALVIN data set")
        ->type_name("")
        ->required();
  }
  AddInit();
}

void CommandLine::AddInit() {
  CLI::App& init =
      Add("init", "Write a job file that fits a data set", InitCommand);
  init.add_option("DIR", options_.data_dir,
                  "A LeRobot or CALVIN data set, a folder of rooms, or a "
                  ".jsonl file of chats")
      ->type_name("");
  init.add_option("--model", options_.model,
                  "Default: the first by name that suits the data")
      ->type_name("FAMILY");
  init.add_option("--from-lerobot", options_.lerobot_config,
                  "Convert a LeRobot run; a DIR replaces its data set")
      ->type_name("train_config.json")
      ->excludes("--model");
  init.add_option("--to", options_.to,
                  "Default: the data set's name, with .yaml")
      ->type_name("FILE");
}

void CommandLine::AddPreview(CLI::App& data) {
  CLI::App& preview = Add("preview", "Draw a batch as the model will see it",
                          PreviewCommand, &data);
  AddJobFile(preview);
  preview.add_option("--step", options_.step, "Whose batch; default: 1")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000'000).description(""));
  preview.add_option("--to", options_.to, "Default: preview.png")
      ->type_name("FILE.png");
}

void CommandLine::AddSimulatorCommands() {
  group_ = "Simulator";
  CLI::App& demo =
      Add("demo", "Record, train, survive a kill and evaluate, in one go",
          DemoCommand);
  AddDestination(demo).description(
      "A new or empty folder (default: in the state folder)");
  AddOverrides(demo);
  CLI::App& simulate = Add(
      "simulate", "Record the scripted expert as a data set, or make up rooms",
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
  simulate
      .add_option("--rooms", options_.rooms,
                  "Write this many furnished rooms instead")
      ->type_name("N")
      ->check(CLI::Range(10, 1'000'000).description(""))
      ->excludes("--episodes", "--blocks");
  simulate.add_option("--seed", options_.seed, "Default: 0")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""));
}

}  // namespace vla
