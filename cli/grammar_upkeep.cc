// The commands for looking after an installation.
#include "cli/command_line.h"
#include "common/net/version.h"

namespace vla {

void CommandLine::AddUpkeepCommands() {
  group_ = "Installation";
  app_.set_version_flag("--version", "vlactl " + OwnVersion().release(),
                        "Print the release");
  Add("version", "Show the release, the build and the coordinator's release",
      VersionCommand);
  Add("doctor", "Check the driver, GPUs, a collective, decoders and disks",
      DoctorCommand)
      .footer(
          "Checks this machine, and gives a remedy for each finding. Exits "
          "with 1 if one is a fault.");
  CLI::App& backup =
      Add("backup", "Copy the coordinator's database, also while it runs",
          BackupCommand);
  backup.add_option("FILE", options_.to, "The copy to write, on this machine")
      ->type_name("")
      ->required();
  backup.add_flag("--force", options_.force, "Replace FILE if it exists");
  backup.footer(
      "For admins. To restore: `vlactl down`, move state.db* out of the state "
      "folder, copy FILE there as state.db, and `vlactl up`.");
}

}  // namespace vla
