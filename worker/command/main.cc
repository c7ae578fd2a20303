// vla-command, which runs one rank of a command job. vla-worker starts it.
#include <iostream>
#include <span>
#include <string_view>
#include <utility>

#include "worker/command/command_rank.h"

int main(int argc, char** argv) {
  const std::span arguments(argv, argc);
  if (argc > 2 &&
      std::string_view(arguments[1]) == vla::ProcessTree::kBecomeArgument)
    return vla::ProcessTree::Become(arguments.subspan(2));
  if (argc == 2 && std::string_view(arguments[1]) == "--version") {
    std::cout << "vla-command " VLA_RELEASE "\n";
    return 0;
  }

  constexpr int kSocketDescriptor = 3;
  vla::MessageSocket socket{vla::Descriptor(kSocketDescriptor)};
  vla::v1::RankOrders orders;
  if (socket.Receive(orders, vla::MessageSocket::Wait::kYes) !=
      vla::MessageSocket::Received::kMessage) {
    std::cerr << "vla-worker starts this program; use `vlactl submit`.\n";
    return 2;
  }
  vla::CommandRank(std::move(socket), std::move(orders)).Run();
  return 0;
}
