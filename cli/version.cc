// version.
#include <iostream>

#include "cli/commands.h"
#include "cli/probes.h"
#include "cli/table.h"
#include "common/base/process.h"
#include "common/database/format.h"
#include "common/net/version.h"

namespace vla {
namespace {

Json VersionJson(const v1::Version& version) {
  return {{"release", version.release()},
          {"protocol", version.protocol()},
          {"oldest_protocol", version.oldest_protocol()}};
}

using CoordinatorAnswer = absl::StatusOr<std::optional<v1::Version>>;

void PrintVersionJson(const absl::StatusOr<Json>& engine,
                      const CoordinatorAnswer& coordinator,
                      const Client& client) {
  Json report = VersionJson(OwnVersion());
  for (const char* key : {"flavour", "libtorch", "cuda", "checkpoint_format"})
    report[key] = engine.ok() ? engine->value(key, Json()) : Json();
  report["database_format"] = kDatabaseFormat;
  report["path"] = SiblingProgram("vlactl").string();
  Json& other = report["coordinator"];
  if (coordinator.ok() && *coordinator) {
    other = VersionJson(**coordinator);
    other["address"] = client.address();
    other["compatible"] =
        CheckCompatible("client", OwnVersion(), **coordinator).ok();
  }
  PrintJson(report);
}

std::string DescribeCoordinator(const CoordinatorAnswer& coordinator,
                                const Client& client) {
  if (!coordinator.ok()) return std::string(coordinator.status().message());
  if (!*coordinator) return "not running";
  const absl::Status fits =
      CheckCompatible("client", OwnVersion(), **coordinator);
  return absl::StrCat(DescribeVersion(**coordinator), " at ", client.address(),
                      fits.ok() ? "" : "; ", fits.message());
}

}  // namespace

// Whatever else is broken, it tells what it can.
absl::Status VersionCommand(Client& client, const Options& options) {
  const absl::StatusOr<Json> engine = ProbeRank({"version"});
  const CoordinatorAnswer coordinator = AskCoordinatorVersion(client);
  if (options.json) {
    PrintVersionJson(engine, coordinator, client);
    return engine.status();
  }
  const v1::Version own = OwnVersion();
  std::cout << "vlactl " << own.release() << '\n';
  Table table;
  table.Add({"Program", SiblingProgram("vlactl").string()});
  std::string formats = absl::StrCat("database ", kDatabaseFormat);
  if (engine.ok()) {
    table.Add({"Build", DescribeBuild(*engine)});
    absl::StrAppend(&formats, ", checkpoint ",
                    engine->value("checkpoint_format", 0));
  }
  table.Add({"Formats", formats});
  table.Add(
      {"Protocol", absl::StrCat(own.protocol(), ", and peers need at least ",
                                own.oldest_protocol())});
  table.Add({"Coordinator", DescribeCoordinator(coordinator, client)});
  table.Flush();
  return engine.status();
}

}  // namespace vla
