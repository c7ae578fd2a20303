// data check, data info and data frame.
#include <algorithm>
#include <iostream>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/rank_program.h"
#include "cli/table.h"
#include "common/base/text.h"
#include "common/job/hub_path.h"

namespace vla {
namespace {

// Runs `vla-rank COMMAND DIR ARGUMENT...`.
absl::StatusOr<Json> Inspect(const std::string& command, const Options& options,
                             std::vector<std::string> arguments = {}) {
  VLA_ASSIGN_OR_RETURN(const fs::path root, ResolveDataset(options.data_dir));
  arguments.insert(arguments.begin(), {command, root});
  VLA_ASSIGN_OR_RETURN(Json report, AskRankProgram(std::move(arguments)));
  if (options.json) PrintJson(report);
  return report;
}

std::string Text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void PrintEach(std::string_view label, const Json& texts) {
  for (const Json& text : texts)
    std::cout << label << ": " << Printable(Text(text)) << '\n';
}

std::string Totals(const Json& report) {
  return absl::StrCat(Counted(report["episodes"], "episode"), ", ",
                      Counted(report["frames"], "frame"));
}

void PrintOverview(const Json& info) {
  const Json& lengths = info["episode_frames"];
  Table table;
  table.Add({"Path", Text(info["path"])});
  table.Add({"Format", Text(info["format"])});
  if (!Text(info["robot"]).empty()) table.Add({"Robot", Text(info["robot"])});
  const double fps = info["fps"].is_number() ? info["fps"].get<double>() : 1;
  table.Add({"Size",
             absl::StrFormat("%s, %s at %g fps", Totals(info),
                             FormatSeconds(info["frames"].get<double>() / fps),
                             fps)});
  table.Add({"Episodes",
             absl::StrCat(Text(lengths["min"]), " to ", Text(lengths["max"]),
                          " frames; the median is ", Text(lengths["median"]))});
  if (const int64_t held_out = info["held_out_episodes"]; held_out > 0)
    table.Add({"Split", Counted(held_out, "episode") + " for validation"});
  table.Flush();
}

std::string Details(const Json& feature) {
  if (feature["kind"] == "camera") return Text(feature["codec"]);
  if (feature["kind"] != "vector") return "";
  std::string details;
  if (const Json& all = feature["statistics"]; !all.is_null()) {
    details = absl::StrCat(
        FormatNumber(std::ranges::min(all["min"].get<std::vector<double>>())),
        " to ",
        FormatNumber(std::ranges::max(all["max"].get<std::vector<double>>())));
  }
  const std::vector<std::string> names = feature["names"];
  if (names.empty()) return details;
  return absl::StrCat(details, "; ",
                      names.size() <= 8 ? absl::StrJoin(names, ", ")
                                        : absl::StrCat(names[0], ", ", names[1],
                                                       " ... ", names.back()));
}

void PrintFeatures(const Json& info) {
  Table table;
  table.Add({"FEATURE", "KIND", "SIZE", "HOLDS"});
  for (const Json& feature : info["features"]) {
    std::string size = feature.contains("width") ? Text(feature["width"]) : "";
    if (feature.contains("height")) size += "x" + Text(feature["height"]);
    table.Add(
        {Text(feature["name"]), Text(feature["kind"]), size, Details(feature)});
  }
  for (const Json& alias : info["aliases"]) {
    Table::Row row = {Text(alias["name"]), "alias", "", Text(alias["feature"])};
    if (alias.contains("end")) {
      const int start = alias["start"];
      const int end = alias["end"];
      row[2] = absl::StrCat(end - start);
      absl::StrAppend(&row[3], "[", start, ":", end, "]");
    }
    table.Add(row);
  }
  std::cout << '\n';
  table.Flush();
}

void PrintTasks(const Json& tasks) {
  constexpr size_t kShown = 10;
  if (tasks.empty()) return;
  Table table;
  table.Add({"EPISODES", "FRAMES", "TASK"});
  for (size_t i = 0; i < std::min(tasks.size(), kShown); ++i) {
    table.Add({Text(tasks[i]["episodes"]), Text(tasks[i]["frames"]),
               Quoted(Text(tasks[i]["text"]))});
  }
  if (tasks.size() > kShown) {
    table.Add({"", "",
               absl::StrCat("and ", tasks.size() - kShown,
                            " more, which --json lists")});
  }
  std::cout << '\n';
  table.Flush();
}

}  // namespace

absl::StatusOr<fs::path> ResolveDataset(const std::string& argument) {
  if (!IsHubPath(argument)) return AbsolutePath(argument, fs::current_path());
  VLA_ASSIGN_OR_RETURN(const auto lines,
                       RunRankProgram({"download", argument}));
  return fs::path(lines.at(0));
}

absl::Status DataCheckCommand(Client&, const Options& options) {
  VLA_ASSIGN_OR_RETURN(
      const Json report,
      Inspect("check", options, {options.deep ? "deep" : "quick"}));
  const int64_t errors = std::ssize(report["errors"]);
  if (!options.json) {
    PrintEach("Warning", report["warnings"]);
    PrintEach("Error", report["errors"]);
    std::cout << Totals(report) << ": " << Counted(errors, "error") << ", "
              << Counted(std::ssize(report["warnings"]), "warning") << '.';
    if (const int64_t decoded = report["decoded_frames"]; decoded > 0) {
      std::cout << " Decoded " << Counted(decoded, "picture")
                << (options.deep ? "." : "; --deep decodes all.");
    }
    std::cout << '\n';
  }
  if (errors == 0) return absl::OkStatus();
  return absl::DataLossError("the data set has " + Counted(errors, "error"));
}

absl::Status DataInfoCommand(Client&, const Options& options) {
  VLA_ASSIGN_OR_RETURN(const Json info, Inspect("info", options));
  if (options.json) return absl::OkStatus();
  PrintOverview(info);
  PrintFeatures(info);
  PrintTasks(info["tasks"]);
  if (!info["warnings"].empty() || !info["errors"].empty()) std::cout << '\n';
  PrintEach("Warning", info["warnings"]);
  if (!info["errors"].empty()) {
    std::cout << "This is only what could be read; `vlactl data check` lists "
              << Counted(std::ssize(info["errors"]), "error") << ".\n";
  }
  return absl::OkStatus();
}

absl::Status DataFrameCommand(Client&, const Options& options) {
  VLA_ASSIGN_OR_RETURN(
      const Json frame,
      Inspect("frame", options,
              {absl::StrCat(options.episode), absl::StrCat(options.frame),
               options.camera, AbsolutePath(options.to, fs::current_path())}));
  if (options.json) return absl::OkStatus();
  std::cout << Printable(absl::StrCat(
                   "Wrote ", Text(frame["camera"]), " (", Text(frame["width"]),
                   "x", Text(frame["height"]), ") to ", Text(frame["path"])))
            << '\n';
  return absl::OkStatus();
}

}  // namespace vla
