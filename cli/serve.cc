// serve.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "cli/checkpoint_choice.h"
#include "cli/json.h"
#include "cli/table.h"
#include "common/base/message_socket.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/job/suites.h"
#include "proto/serving.pb.h"

namespace vla {
namespace {

// A key on the command line would show in `ps`.
absl::StatusOr<std::string> ReadKey(const std::string& file) {
  constexpr int64_t kMaxBytes = 4096;
  const char* variable = std::getenv("VLA_API_KEY");
  std::string text = variable ? variable : "";
  if (!file.empty()) {
    VLA_ASSIGN_OR_RETURN(text, ReadFile(file, kMaxBytes));
  }
  std::string key(
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  if ((key.empty() && !file.empty()) ||
      !std::ranges::all_of(key, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.empty() ? "VLA_API_KEY" : file,
                     " must hold one word in ASCII, such as the output of "
                     "`openssl rand -hex 16`"));
  }
  return key;
}

absl::StatusOr<v1::ServeOrders> ReadOrders(const Options& options) {
  v1::ServeOrders orders;
  orders.set_host(options.host.empty() ? "127.0.0.1" : options.host);
  orders.set_dataset(options.dataset);
  if (!options.weights.empty())
    orders.set_weights(options.weights == "ema" ? v1::Weights::EMA
                                                : v1::Weights::TRAINED);
  orders.set_port(options.port.value_or(8000));
  VLA_ASSIGN_OR_RETURN(*orders.mutable_api_key(), ReadKey(options.key_file));
  orders.mutable_map()->Add(options.map.begin(), options.map.end());
  if (const auto map = ParseKeyMap(orders.map()); !map.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--map: ", map.status().message()));
  }
  v1::Resources::Device device = v1::Resources::AUTO;
  if (v1::Resources::Device_Parse(absl::AsciiStrToUpper(options.device),
                                  &device))
    orders.set_device(device);
  return orders;
}

// The process ends when `socket` closes.
struct Server {
  pid_t pid;
  MessageSocket socket;
  v1::ServeReport report = {};
};

absl::StatusOr<Server> Start(const v1::ServeOrders& orders) {
  VLA_ASSIGN_OR_RETURN(auto sockets, MessageSocket::MakePair());
  VLA_RETURN_IF_ERROR(sockets.first.Send(orders, MessageSocket::Wait::kYes));
  VLA_ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.arguments = {SiblingProgram("vla-rank"), "serve"},
             .outputs = {STDERR_FILENO, STDERR_FILENO,
                         MessageSocket(std::move(sockets.second)).fd()},
             .detach = true}));
  Server server = {pid, std::move(sockets.first)};
  server.socket.Receive(server.report, MessageSocket::Wait::kYes);
  if (server.report.has_url()) return server;
  const ExitStatus status = WaitForExit(pid);
  if (!server.report.has_error())
    return absl::AbortedError("vla-rank " + status.Describe());
  return absl::Status(static_cast<absl::StatusCode>(server.report.error_code()),
                      server.report.error());
}

void Announce(const v1::ServeReport& report, const v1::ServeOrders& orders,
              bool json) {
  const Json metadata = Json::parse(report.metadata());
  if (json) {
    PrintJson({{"url", report.url()},
               {"port", report.port()},
               {"checkpoint", orders.checkpoint()},
               {"step", report.step()},
               {"device", report.device()},
               {"metadata", metadata}});
    return;
  }
  std::cout << "Serving step " << report.step() << " on " << report.device()
            << " at " << report.url()
            << (orders.api_key().empty() ? "" : ", with a key")
            << ". Ctrl-C stops it.\n";
  Table table;
  for (const auto& [key, value] : metadata.items())
    table.Add({"", key, value.dump()});
  table.Flush();
  std::cout.flush();
}

}  // namespace

absl::Status ServeCommand(Client& client, const Options& options) {
  VLA_ASSIGN_OR_RETURN(v1::ServeOrders orders, ReadOrders(options));
  std::optional<Server> server;
  VLA_RETURN_IF_ERROR(WithCheckpoint(
      client, options, [&](const fs::path& checkpoint) -> absl::Status {
        orders.set_checkpoint(checkpoint);
        VLA_ASSIGN_OR_RETURN(server, Start(orders));
        return absl::OkStatus();
      }));
  static std::atomic<pid_t> child;
  static std::atomic<bool> stopped;
  child = server->pid;
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int) {
      stopped = true;
      kill(child, SIGKILL);
    });
  }
  Announce(server->report, orders, options.json);
  const ExitStatus status = WaitForExit(server->pid);
  return stopped
             ? absl::OkStatus()
             : absl::AbortedError("the policy's process " + status.Describe());
}

}  // namespace vla
