// doctor.
#include <array>
#include <iostream>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/diagnosis.h"
#include "cli/probes.h"
#include "common/base/text.h"
#include "common/net/version.h"

namespace vla {
namespace {

// By Diagnosis::Result.
constexpr std::array kResultNames = {"ok", "skipped", "warning", "fault"};

Diagnosis DiagnoseCoordinator(Client& client) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "coordinator";
  const auto answer = AskCoordinatorVersion(client);
  if (!answer.ok()) {
    return {kCheck, kFault, std::string(answer.status().message()),
            client.is_local()
                ? "Read " + client.home().server_log().string() +
                      ", and restart it with `vlactl down` and `vlactl up`."
                : "Check VLA_SERVER or --server, and the token."};
  }
  if (!*answer) return {kCheck, kSkipped, "not running"};
  const std::string finding =
      absl::StrCat(DescribeVersion(**answer), " at ", client.address());
  const absl::Status fits = CheckCompatible("client", OwnVersion(), **answer);
  if (!fits.ok()) return {kCheck, kFault, finding, std::string(fits.message())};
  if (client.is_local() && (*answer)->release() != OwnVersion().release()) {
    return {kCheck, kWarning, finding + ", which is not the installed release",
            "Restart it with `vlactl down` and `vlactl up`. Jobs go on."};
  }
  return {kCheck, kOk, finding};
}

}  // namespace

absl::Status DoctorCommand(Client& client, const Options& options) {
  Json checks = Json::array();
  int faults = 0;
  int warnings = 0;
  const DiagnosisSink report = [&](const Diagnosis& diagnosis) {
    faults += diagnosis.result == Diagnosis::Result::kFault;
    warnings += diagnosis.result == Diagnosis::Result::kWarning;
    const char* result = kResultNames.at(static_cast<size_t>(diagnosis.result));
    const std::string finding = Printable(diagnosis.finding);
    const std::string remedy = Printable(diagnosis.remedy);
    checks.push_back({{"name", diagnosis.check},
                      {"result", result},
                      {"finding", finding},
                      {"remedy", remedy.empty() ? Json() : Json(remedy)}});
    if (options.json) return;
    constexpr std::string_view kLine = "%-8s %-14s %s\n";
    std::cout << absl::StrFormat(kLine, result, diagnosis.check, finding);
    if (!remedy.empty()) std::cout << absl::StrFormat(kLine, "", "", remedy);
    std::cout.flush();
  };
  DiagnoseCompute(report);
  DiagnoseDisks(client.home().root(), report);
  report(DiagnoseCoordinator(client));

  if (options.json) {
    PrintJson({{"faults", faults}, {"warnings", warnings}, {"checks", checks}});
  } else if (faults == 0) {
    std::cout << "No faults"
              << (warnings > 0 ? ", " + Counted(warnings, "warning") : "")
              << ".\n";
  }
  if (faults == 0) return absl::OkStatus();
  return absl::FailedPreconditionError("found " + Counted(faults, "fault"));
}

}  // namespace vla
