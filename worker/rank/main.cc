// vla-rank, the only program that links LibTorch. vla-worker and vlactl start
// it.
#include <iostream>
#include <string>
#include <vector>

#include "worker/rank/commands.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 1 && arguments[0] == "train")
    return vla::TrainCommand();
  if (arguments.size() == 3 && arguments[0] == "export") {
    return vla::ExportCommand(arguments[1], arguments[2]);
  }
  std::cerr << "vla-rank is not started by hand; see `vlactl --help`\n";
  return 2;
}
