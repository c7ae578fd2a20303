// serve.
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
#include "cli/policy_process.h"
#include "cli/table.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/job/suites.h"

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
  auto orders = PolicyOrders<v1::ServeOrders>(options);
  orders.set_host(options.host.empty() ? "127.0.0.1" : options.host);
  if (!options.preset.empty()) orders.set_preset(options.preset);
  if (options.text) orders.set_prompt(*options.text);
  orders.set_port(options.port.value_or(8000));
  VLA_ASSIGN_OR_RETURN(*orders.mutable_api_key(), ReadKey(options.key_file));
  orders.mutable_map()->Add(options.map.begin(), options.map.end());
  if (const auto map = ParseKeyMap(orders.map()); !map.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--map: ", map.status().message()));
  }
  return orders;
}

void Announce(const v1::PolicyReport& report, const v1::ServeOrders& orders,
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
  std::optional<PolicyProcess> server;
  VLA_RETURN_IF_ERROR(WithCheckpoint(
      client, options, [&](const fs::path& checkpoint) -> absl::Status {
        orders.set_checkpoint(checkpoint);
        VLA_ASSIGN_OR_RETURN(server, StartPolicyProcess("serve", orders));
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
