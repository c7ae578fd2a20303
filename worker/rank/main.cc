// vla-rank, the only program that links LibTorch. vla-worker and vlactl start
// it.
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "worker/inspect/inspect.h"
#include "worker/nn/exceptions.h"
#include "worker/preflight/estimate.h"
#include "worker/preflight/preview.h"
#include "worker/preflight/starter.h"
#include "worker/probe/decoders.h"
#include "worker/probe/devices.h"
#include "worker/rank/commands.h"
#include "worker/rank/local_job.h"
#include "worker/rooms/generator.h"
#include "worker/sim/recording.h"
#include "worker/train/export.h"

namespace vla {
namespace {

using Lines = std::vector<std::string>;

// For vlactl: the command's lines, or its error, on standard output.
int Print(absl::FunctionRef<absl::StatusOr<Lines>()> command) {
  const absl::StatusOr<Lines> lines = Guarded(command);
  for (const std::string& line :
       lines.value_or(Lines{std::string(lines.status().message())})) {
    std::cout << Printable(line) << '\n';
  }
  return lines.ok() ? 0 : 1;
}

// The arguments are DIR EPISODES BLOCKS SEED. Prints the number of frames.
absl::StatusOr<Lines> Simulate(const Lines& words) {
  VLA_ASSIGN_OR_RETURN(const int64_t frames,
                       RecordExpert({std::stoi(words[2]), std::stoi(words[3]),
                                     std::stoull(words[4])},
                                    words[1]));
  return Lines{absl::StrCat(frames)};
}

// The arguments are DIR ROOMS SEED. Prints the size of each split.
absl::StatusOr<Record> SimulateRooms(const Lines& words) {
  const rooms::GeneratedRooms made =
      rooms::GenerateRooms(std::stoll(words[2]), std::stoull(words[3]));
  VLA_RETURN_IF_ERROR(rooms::WriteRooms(made, words[1]));
  const auto size = [&](rooms::Split split) {
    return made.collection.IndicesOf(split).size();
  };
  return Record{{"path", words[1]},
                {"rooms", made.collection.rooms.size()},
                {"train", size(rooms::Split::kTrain)},
                {"validation", size(rooms::Split::kValidation)},
                {"test", size(rooms::Split::kTest)}};
}

absl::StatusOr<Lines> Download(const std::string& dataset) {
  VLA_ASSIGN_OR_RETURN(const fs::path folder,
                       WithContext(DownloadDataset(dataset), dataset));
  return Lines{folder.string()};
}

absl::StatusOr<v1::Job> Local(const v1::Job& job, Needed needed) {
  VLA_ASSIGN_OR_RETURN(
      const LocalJob paths,
      Localize(WithDefaults(job), needed, {}, [](const std::string& line) {
        std::cerr << Printable(line) << '\n';
      }));
  return paths.local;
}

// The arguments are JOB.yaml STEP FILE.png, and any overrides.
absl::StatusOr<Lines> Preview(const Lines& words) {
  VLA_ASSIGN_OR_RETURN(
      v1::Job job,
      ReadJobFile(words[1], Lines(words.begin() + 4, words.end())));
  // It builds no model, and so needs no leave to read a gated one.
  VLA_ASSIGN_OR_RETURN(job, Local(WithoutHubModels(job), Needed::kData));
  return WritePreview(job, std::stoll(words[2]), words[3]);
}

// The arguments are JOB.yaml HOST_RANKS, and any overrides.
absl::StatusOr<Record> Estimate(const Lines& words) {
  VLA_ASSIGN_OR_RETURN(
      const v1::Job job,
      ReadJobFile(words[1], Lines(words.begin() + 3, words.end())));
  const absl::StatusOr<v1::Job> whole = Local(job, Needed::kAllButWeights);
  if (whole.ok()) return EstimateJob(*whole, std::stoi(words[2]));
  // People ask whether a model fits before they accept its licence.
  VLA_ASSIGN_OR_RETURN(const v1::Job alone,
                       Local(WithoutHubModels(job), Needed::kData));
  VLA_ASSIGN_OR_RETURN(Record plan, EstimateJob(alone, std::stoi(words[2])));
  // The others would be about the job without its sources.
  plan["warnings"] = Record::array();
  plan["warnings"].push_back(
      absl::StrCat(whole.status().message(),
                   ". So these figures are not the source's: they are for the "
                   "sizes in the job file, and else the family's defaults, "
                   "with a vocabulary fitted to the data."));
  return plan;
}

// The arguments are CHECKPOINT DIR DATASET WEIGHTS TYPE SHARD_BYTES FORMAT
// ADAPTER, of which the last six may be empty.
absl::StatusOr<Record> ExportPolicy(const Lines& words) {
  const std::map<std::string, at::ScalarType> types = {
      {"fp32", at::kFloat}, {"bf16", at::kBFloat16}, {"fp16", at::kHalf}};
  ExportOptions options = {words[3]};
  if (!words[4].empty())
    options.weights =
        words[4] == "ema" ? v1::Weights::EMA : v1::Weights::TRAINED;
  if (!words[5].empty()) options.type = types.at(words[5]);
  if (!words[6].empty()) options.max_shard_bytes = std::stoll(words[6]);
  if (!words[7].empty()) options.pickled = words[7] == "bin";
  options.adapter = !words[8].empty();
  VLA_ASSIGN_OR_RETURN(const Exported exported,
                       Export(words[1], options, words[2]));
  return Record{{"path", words[2]},
                {"checkpoint", words[1]},
                {"weights", exported.averaged ? "ema" : "trained"},
                {"warnings", exported.warnings}};
}

int PrintReport(absl::FunctionRef<absl::StatusOr<Record>()> command) {
  return Print([&]() -> absl::StatusOr<Lines> {
    VLA_ASSIGN_OR_RETURN(const Record report, command());
    return Lines{report.dump(-1, ' ', /*ensure_ascii=*/true,
                             Record::error_handler_t::replace)};
  });
}

// For `vlactl version` and `vlactl doctor`. Nothing if the words are no probe.
std::optional<int> Probe(const Lines& words) {
  if (words == Lines{"version"}) return PrintReport(DescribeEngine);
  if (words == Lines{"decoders"}) return PrintReport(ProbeDecoders);
  if (words == Lines{"gpus"}) return PrintReport(ProbeGpus);
  if (words.size() < 2 || words[0] != "collective") return std::nullopt;
  return PrintReport([&] {
    return ProbeCollective(words[1], words.size() > 2 ? words[2] : "");
  });
}

int Dispatch(const Lines& words) {
  const auto is = [&](std::string_view command, size_t arguments) {
    return words.size() == arguments + 1 && words[0] == command;
  };
  // The orders say which of the two. The word is for `ps`.
  if (is("train", 0) || is("evaluate", 0)) return Work();
  if (is("serve", 0)) return Serve();
  if (is("predict", 0)) return Predict();
  if (is("export", 8)) return PrintReport([&] { return ExportPolicy(words); });
  if (words.size() >= 3 && words[0] == "plan")
    return PrintReport([&] { return Estimate(words); });
  if (is("simulate", 4)) return Print([&] { return Simulate(words); });
  if (is("rooms", 3)) return PrintReport([&] { return SimulateRooms(words); });
  if (is("download", 1)) return Print([&] { return Download(words[1]); });
  if (is("init", 4)) {
    return Print(
        [&] { return WriteStarter(words[1], words[2], words[3], words[4]); });
  }
  if (words.size() >= 4 && words[0] == "preview")
    return Print([&] { return Preview(words); });
  if (is("check", 2))
    return PrintReport(
        [&] { return CheckDataset(words[1], words[2] == "deep"); });
  if (is("info", 1))
    return PrintReport([&] { return DescribeDataset(words[1]); });
  if (is("frame", 5)) {
    return PrintReport([&] {
      return WriteFrame(words[1],
                        {std::stoll(words[2]), std::stoll(words[3]), words[4]},
                        words[5]);
    });
  }
  if (const std::optional<int> code = Probe(words)) return *code;
  std::cerr << "vla-rank is not started by hand; see `vlactl --help`\n";
  return 2;
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  return vla::Dispatch({argv + 1, argv + argc});
}
