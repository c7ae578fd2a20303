// open.
#include "cli/web_page.h"

#include <fcntl.h>

#include <cstdlib>
#include <iostream>
#include <optional>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/selection.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/net/address.h"

namespace vla {
namespace {

std::string VariableText(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<v1::PageAccess> AskForPage(Client& client) {
  VLA_ASSIGN_OR_RETURN(v1::PageAccess page, client.Call(&Client::Stub::OpenPage,
                                                        v1::OpenPageRequest()));
  // Both go to a terminal and to a browser.
  if (const std::string text = page.url() + page.token();
      Printable(text) != text || !(page.url().starts_with("http://") ||
                                   page.url().starts_with("https://"))) {
    return absl::DataLossError("the coordinator gave no web address: " +
                               Quoted(page.url()));
  }
  return page;
}

// The machine to tunnel to, if the page is on its loopback and the user is not.
std::optional<std::string> TunnelHost(const Client& client,
                                      const v1::PageAccess& page) {
  if (!IsLoopback(HostOf(page.url()))) return std::nullopt;
  if (std::string host = HostOf(client.address()); !IsLoopback(host))
    return host;
  if (!VariableText("SSH_CONNECTION").empty()) return HostName();
  return std::nullopt;
}

std::string TunnelAdvice(const v1::PageAccess& page, const std::string& host) {
  const std::string port = page.url().substr(page.url().rfind(':') + 1);
  return Printable(
      absl::StrCat("ssh -N -L ", port, ":127.0.0.1:", port, " ", host));
}

// Every user can read a program's arguments, so the browser gets the name of a
// private file that leads to `link`.
absl::Status LaunchBrowser(const Home& home, const std::string& link) {
  VLA_RETURN_IF_ERROR(home.Create());
  const fs::path file = home.root() / "open.html";
  VLA_RETURN_IF_ERROR(WriteFileAtomically(
      file,
      absl::StrCat(
          R"(<!doctype html><meta http-equiv="refresh" content="0;url=)",
          absl::StrReplaceAll(link, {{"&", "&amp;"}, {"\"", "&quot;"}}),
          "\">\n"),
      0600));
  // By custom a list, with colons between its commands.
  const std::string chosen = VariableText("BROWSER");
  std::vector<std::string> arguments = absl::StrSplit(
      chosen.substr(0, chosen.find(':')), ' ', absl::SkipEmpty());
  std::erase(arguments, "%s");
  if (arguments.empty()) arguments = {"xdg-open"};
  arguments.push_back(file);
  VLA_ASSIGN_OR_RETURN(const Descriptor null, OpenFile("/dev/null", O_WRONLY));
  return Spawn({.arguments = std::move(arguments),
                .environment = {{"VLA_TOKEN", std::nullopt}},
                .outputs = {null.get(), null.get()},
                .detach = true})
      .status();
}

}  // namespace

std::string JobsRoute(std::span<const v1::JobStatus> jobs) {
  return (jobs.size() == 1 ? "/jobs/" : "/compare/") +
         absl::StrJoin(jobs, ",", [](std::string* out, const auto& job) {
           out->append(Printable(job.id()));
         });
}

std::string GroupRoute(const std::string& group) {
  return "/groups/" + Printable(group);
}

std::string DescribeWebPage(Client& client, const std::string& route) {
  const absl::StatusOr<v1::PageAccess> page = AskForPage(client);
  if (!page.ok()) return "see `vlactl open`";
  return absl::StrCat(
      page->url(), route.empty() ? "" : "/#", route, " (`vlactl open` ",
      TunnelHost(client, *page) ? "tells how to reach it)" : "signs you in)");
}

absl::Status OpenCommand(Client& client, const Options& options) {
  std::string route;
  if (!options.jobs.empty() || !options.groups.empty()) {
    VLA_ASSIGN_OR_RETURN(const Selection selection,
                         SelectJobs(client, options));
    const bool one_group =
        options.jobs.size() + options.groups.size() == 1 && !selection.single;
    route = one_group ? GroupRoute(selection.jobs[0].job().group())
                      : JobsRoute(selection.jobs);
  }
  VLA_ASSIGN_OR_RETURN(const v1::PageAccess page, AskForPage(client));
  const std::string link =
      absl::StrCat(page.url(), "/#token=", page.token(), route);
  if (options.json) {
    PrintJson({{"url", link}, {"token", page.token()}});
    return absl::OkStatus();
  }
  std::cout << link << '\n' << std::flush;
  if (const std::optional<std::string> host = TunnelHost(client, page)) {
    std::cerr
        << "The page is on the loopback of " << Printable(*host)
        << ". Where your browser is, run this, and then open the link:\n  "
        << TunnelAdvice(page, *host) << '\n';
  } else if (options.browser && !(VariableText("DISPLAY").empty() &&
                                  VariableText("WAYLAND_DISPLAY").empty())) {
    const absl::Status launched = LaunchBrowser(client.home(), link);
    std::cerr << (launched.ok()
                      ? "Opening it in your browser.\n"
                      : absl::StrCat("Open the link yourself: ",
                                     Printable(launched.message()), ".\n"));
  }
  return absl::OkStatus();
}

}  // namespace vla
