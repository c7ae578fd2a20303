// vlactl.
#include <exception>
#include <iostream>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "cli/command_line.h"
#include "common/base/text.h"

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
