// Runs parts of a job in this process, with no cluster, for `./dev bench` and
// for profilers. Prints lines of JSON.
#include <ATen/Parallel.h>

#include <cstdlib>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/time/clock.h"
#include "common/base/content_cache.h"
#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "nlohmann/json.hpp"
#include "worker/data/job_data.h"
#include "worker/hub/hub.h"
#include "worker/models/adapters.h"
#include "worker/nn/exceptions.h"
#include "worker/train/device.h"
#include "worker/train/footprint.h"
#include "worker/train/parameter_groups.h"
#include "worker/train/plan.h"
#include "worker/train/trainer.h"

ABSL_FLAG(std::string, cache, "", "The cache's folder. Default: no cache.");
ABSL_FLAG(std::string, output, "", "For checkpoints and traces.");
ABSL_FLAG(bool, print_at_end, false, "So that no step's time holds printing.");

namespace vla {
namespace {

using Line = nlohmann::ordered_json;

constexpr char kUsage[] =
    R"(Usage: vla-measure COMMAND JOB.yaml [KEY=VALUE]... [--cache DIR] [--output DIR]

  train     Trains on one rank, by default with every core, and prints each
            step. Without --output it writes no checkpoint. With
            --print_at_end, printing is no part of any step's time.
  samples   Reads the samples of the job's steps on one thread, and prints the
            rate. The first fifth of the steps is not timed.
  describe  Prints the numbers of parameters, and the shapes of a batch.
)";
constexpr int64_t kCacheBytes = int64_t{20} << 30;

void Print(const Line& line) { std::cout << line.dump() << '\n' << std::flush; }

void PrintStep(const v1::Step& step) {
  std::map<std::string, double> times;
  for (const auto& [name, value] : step.values()) {
    if (name.ends_with("_seconds")) times[name] = value;
  }
  Line line = {{"step", step.step()}, {"loss", step.loss()}};
  line.update(Line(times));
  Print(line);
}

class StepPrinter final : public Supervisor {
 public:
  // Unless it `saves`, it ends the process before the last checkpoint.
  explicit StepPrinter(bool saves) : saves_(saves) {}

  void OnStart(const v1::TrainingStart& start) override {
    last_step_ = start.total_steps();
    Log(start.summary());
  }
  void OnStep(const v1::Step& step) override {
    const bool last = step.step() == last_step_;
    unprinted_.push_back(step);
    if (last || !absl::GetFlag(FLAGS_print_at_end)) {
      for (const v1::Step& each : unprinted_) PrintStep(each);
      unprinted_.clear();
    }
    if (last && !saves_) std::_Exit(0);
  }
  void OnWriting(const std::string& /*folder*/) override {}
  void OnCheckpoint(const v1::Checkpoint& checkpoint) override {
    Log("saved " + checkpoint.path());
  }
  void OnWarning(const std::string& text) override { Log("warning: " + text); }
  void OnStraggler(const v1::Straggler& /*straggler*/) override {}
  void OnActivity(Activity /*activity*/) override {}
  void Log(const std::string& line) override { std::cerr << line + "\n"; }
  bool StopRequested() override { return false; }
  int64_t SaveWanted() override { return 0; }
  v1::ProfileOrder ProfileWanted() override { return {}; }
  void OnProfile(const v1::Profile& profile) override {
    Log(profile.DebugString());
  }

 private:
  bool saves_;
  int64_t last_step_ = 0;
  std::vector<v1::Step> unprinted_;
};

// With what the coordinator and the rank would settle.
absl::StatusOr<v1::Job> ReadLocalJob(
    const fs::path& path, const std::vector<std::string>& overrides) {
  VLA_ASSIGN_OR_RETURN(v1::Job job, ReadJobFile(path, overrides));
  if (!job.resources().has_threads())
    job.mutable_resources()->set_threads(at::get_num_threads());
  if (job.resources().device() == v1::Resources::AUTO)
    job.mutable_resources()->set_device(v1::Resources::CPU);
  const Hub hub(HubSettings::FromEnvironment(),
                [](const std::string& line) { std::cerr << line + "\n"; });
  VLA_RETURN_IF_ERROR(ForEachHubPath(
      job, [&](v1::Rule::Contents holds, std::string& text) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(HubPath named, HubPath::Parse(text, holds));
        VLA_ASSIGN_OR_RETURN(named, hub.Pin(named));
        VLA_ASSIGN_OR_RETURN(text, hub.Fetch(named, holds));
        return absl::OkStatus();
      }));
  return WithDefaults(job);
}

absl::Status TrainAlone(v1::Job job, const JobData& data, at::Device device,
                        const ContentCache* cache) {
  const std::string output = absl::GetFlag(FLAGS_output);
  if (output.empty()) {
    if (job.has_profile())
      return absl::InvalidArgumentError("`profile` needs --output");
    job.mutable_checkpoint()->set_every_steps(
        std::numeric_limits<int32_t>::max());
    job.clear_evaluation();
  }
  const Collective ranks(device);
  StepPrinter printer(/*saves=*/!output.empty());
  Run run = {job, data, ranks, printer, {output, /*attempt=*/1}};
  run.cache = cache;
  return Train(run);
}

absl::Status TimeSamples(const v1::Job& job, const JobData& data) {
  const Plan plan(job, data.profile());
  const std::unique_ptr<SampleReader> reader = data.NewReader();
  const int64_t untimed = plan.total_steps() / 5;
  absl::Time start;
  for (int64_t step = 1; step <= plan.total_steps(); ++step) {
    if (step == untimed + 1) start = absl::Now();
    for (int number = 0; number < plan.micro_batches(); ++number)
      VLA_RETURN_IF_ERROR(
          reader->Read(plan.MicroBatch(step, number).samples).status());
  }
  const int64_t samples =
      (plan.total_steps() - untimed) * job.train().batch_size();
  Print(
      {{"samples_per_second", static_cast<double>(samples) /
                                  absl::ToDoubleSeconds(absl::Now() - start)}});
  return absl::OkStatus();
}

absl::Status DescribeJob(const v1::Job& job, const JobData& source) {
  v1::DataProfile data = source.profile();
  VLA_ASSIGN_OR_RETURN(const Assets assets,
                       FamilyOf(job).Begin(job, source, data));
  VLA_ASSIGN_OR_RETURN(const auto model, BuildModel(job, data, assets));
  const auto default_group = [&](const nn::Weight& weight) {
    return DefaultGroupOf(job.train(), *model, weight);
  };
  VLA_RETURN_IF_ERROR(
      ApplyGroups(*model, job.train().optimizer(), default_group).status());
  const ParameterCounts counts = CountParameters(*model);
  Line line = {{"parameters", counts.trained + counts.frozen},
               {"trained_parameters", counts.trained},
               {"batch_size", job.train().batch_size()},
               {"ranks", job.resources().ranks()}};
  for (const nn::Weight& weight : model->Weights()) {
    if (weight.name.ends_with("embed_tokens.weight"))
      line["vocabulary"] = weight.tensor.size(0);
  }
  const MicroBatchPlan first = Plan(job, data).MicroBatch(1, 0);
  VLA_ASSIGN_OR_RETURN(Samples samples,
                       source.NewReader()->Read(first.samples));
  for (const auto& [key, tensor] :
       model->Prepare(std::move(samples), first.seeds))
    line["shapes"][key] = tensor.sizes().vec();
  Print(line);
  return absl::OkStatus();
}

absl::Status Measure(const std::vector<std::string>& words) {
  VLA_ASSIGN_OR_RETURN(
      const v1::Job job,
      ReadLocalJob(words[2], {words.begin() + 3, words.end()}));
  VLA_ASSIGN_OR_RETURN(const at::Device device, SetUpDevice(job, 0));
  std::unique_ptr<ContentCache> cache;
  if (const std::string folder = absl::GetFlag(FLAGS_cache); !folder.empty()) {
    VLA_ASSIGN_OR_RETURN(cache, ContentCache::Open(folder, kCacheBytes));
  }
  VLA_ASSIGN_OR_RETURN(const auto data, JobData::Open(job, cache.get()));
  if (words[1] == "train") return TrainAlone(job, *data, device, cache.get());
  return words[1] == "samples" ? TimeSamples(job, *data)
                               : DescribeJob(job, *data);
}

}  // namespace
}  // namespace vla

int main(int argc, char** argv) {
  // As in a rank that a worker has started.
  setenv("KMP_BLOCKTIME", "1", /*replace=*/0);
  vla::KeepFreedMemory();

  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  if (words.size() < 3 || (words[1] != "train" && words[1] != "samples" &&
                           words[1] != "describe")) {
    std::cerr << vla::kUsage;
    return 2;
  }
  const absl::Status status = vla::Guarded([&] { return vla::Measure(words); });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
