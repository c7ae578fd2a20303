#include "worker/train/trainer.h"

#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/text.h"
#include "worker/train/encodings.h"
#include "worker/train/footprint.h"
#include "worker/train/learner.h"
#include "worker/train/loader.h"
#include "worker/train/plan.h"
#include "worker/train/pretrained.h"
#include "worker/train/profiler.h"
#include "worker/train/starting_point.h"
#include "worker/train/straggler_watch.h"

namespace vla {
namespace {

constexpr absl::Duration kLogInterval = absl::Seconds(10);

double SecondsSince(absl::Time start) {
  return absl::ToDoubleSeconds(absl::Now() - start);
}

std::string Summarize(const Model& model, const v1::DataProfile& data,
                      const Plan& plan, const v1::TrainSettings& train,
                      int shards) {
  const auto [trained, frozen, buffers] = CountParameters(model);
  std::string text =
      absl::StrCat("training ", FormatCount(trained), " parameters");
  if (frozen > 0) absl::StrAppend(&text, " (", FormatCount(frozen), " frozen)");
  absl::StrAppendFormat(&text, " on %s for %s (%.3g epochs)",
                        Counted(data.training_samples(), "sample"),
                        Counted(plan.total_steps(), "step"),
                        plan.Epoch(plan.total_steps()));
  int64_t held_out = 0;
  for (const v1::DatasetProfile& dataset : data.datasets())
    held_out += dataset.validation_episodes_size();
  if (held_out > 0)
    absl::StrAppend(&text, "; ", Counted(held_out, "episode"), " held out");
  for (int i = 0; data.datasets_size() > 1 && i < data.datasets_size(); ++i) {
    absl::StrAppendFormat(&text, "%s%.3g%% from %s", i == 0 ? "; " : ", ",
                          100 * static_cast<double>(plan.PlacesOf(i)) /
                              static_cast<double>(data.training_samples()),
                          data.datasets(i).name());
  }
  if (shards > 1) {
    absl::StrAppend(
        &text,
        train.sharding() == v1::TrainSettings::FULL ? "; weights and" : ";",
        " optimizer state in ", shards, " shards");
  }
  return text;
}

// The loop over the steps of one attempt.
class Trainer {
 public:
  // `writer` is null on the ranks that only replicate others.
  Trainer(const Run& run, const Plan& plan, Loader& loader, Learner& learner,
          FrozenEncodings& encodings, CheckpointWriter* writer)
      : run_(run),
        plan_(plan),
        loader_(loader),
        learner_(learner),
        encodings_(encodings),
        writer_(writer) {}

  absl::Status TrainFrom(int64_t first_step) {
    for (int64_t step = first_step;
         step <= plan_.total_steps() && !agreed_.stop; ++step) {
      profiler_.BeginStep(step);
      VLA_RETURN_IF_ERROR(Launch(step));
      VLA_RETURN_IF_ERROR(ReadResults(run_.result_lag));
      if (agreed_.save || agreed_.stop || plan_.SavesAfter(step)) {
        VLA_RETURN_IF_ERROR(ReadResults(0));
        agreed_.save = false;
        covered_step_ = step;
        if (writer_) VLA_RETURN_IF_ERROR(Save(step));
      }
      if (writer_) VLA_RETURN_IF_ERROR(writer_->Poll());
      profiler_.EndStep(step, agreed_.stop || step == plan_.total_steps());
    }
    run_.supervisor.OnActivity(Activity::kSaving);
    return writer_ ? writer_->Finish() : absl::OkStatus();
  }

 private:
  using Activity = Supervisor::Activity;

  struct Launched {
    int64_t step;
    double data_seconds;
    // Of what some models do to their batches before the update.
    std::map<std::string, double> extra_seconds;
    int64_t samples;
    PendingUpdate update;
  };

  absl::StatusOr<std::vector<MicroBatch>> NextBatches() {
    const TraceLabel label("data");
    return loader_.Next();
  }

  void WarnOfUnrecordedPasses() {
    if (!learner_.replayer() || !learner_.replayer()->overflowed() ||
        run_.ranks.rank() != 0 || std::exchange(warned_of_shapes_, true))
      return;
    run_.supervisor.OnWarning(
        absl::StrCat("train.cuda_graphs: the micro-batches have more than ",
                     Replayer::kMaxRecordings,
                     " shapes, and the further ones are not replayed"));
  }

  absl::Status Launch(int64_t step) {
    run_.supervisor.OnActivity(Activity::kReading);
    const absl::Time start = absl::Now();
    VLA_ASSIGN_OR_RETURN(auto micro_batches, NextBatches());
    const double data_seconds = SecondsSince(start);
    run_.supervisor.OnActivity(Activity::kComputing);
    VLA_ASSIGN_OR_RETURN(const bool explored, learner_.Explore(micro_batches));
    VLA_ASSIGN_OR_RETURN(const bool encoded, encodings_.AddTo(micro_batches));
    std::map<std::string, double> extra_seconds;
    if (explored || encoded) {
      extra_seconds[explored ? "generation_seconds" : "encoding_seconds"] =
          SecondsSince(start) - data_seconds;
    }
    int64_t samples = 0;
    for (const MicroBatch& micro_batch : micro_batches)
      samples += micro_batch.samples;
    launched_.push_back({step, data_seconds, extra_seconds, samples,
                         learner_.Update(micro_batches, plan_.RateFactor(step),
                                         OwnRequests(step), pace_)});
    WarnOfUnrecordedPasses();
    return absl::OkStatus();
  }

  absl::Status Save(int64_t step) {
    const TraceLabel label("checkpoint");
    run_.supervisor.OnActivity(Activity::kSaving);
    const absl::Time start = absl::Now();
    VLA_RETURN_IF_ERROR(writer_->Save(step, plan_.SuitesDueAfter(step)));
    saving_seconds_ += SecondsSince(start);
    last_save_ = absl::Now();
    return absl::OkStatus();
  }

  // Only rank 0 asks for a save, or else each rank would cause its own.
  Requests OwnRequests(int64_t step) {
    bool save = false;
    if (run_.ranks.rank() == 0) {
      const int64_t wanted = run_.supervisor.SaveWanted();
      save = (wanted > covered_step_ && wanted <= step) || IsTimeToSave();
    }
    if (save) {
      covered_step_ = step;
      last_save_ = absl::Now();
    }
    return {.save = save,
            .stop = run_.supervisor.StopRequested(),
            .writing = writer_ && writer_->writing()};
  }

  bool IsTimeToSave() const {
    return run_.job.checkpoint().interval_case() ==
               v1::CheckpointSettings::INTERVAL_NOT_SET &&
           SecondsSince(last_save_) >=
               SecondsBetweenSaves(writer_->cost(),
                                   run_.past_seconds + SecondsSince(began_),
                                   run_.past_failures);
  }

  // Every rank reads the same results at the same step, so they stop together.
  absl::Status ReadResults(int leave_unread) {
    while (std::ssize(launched_) > leave_unread) {
      const Launched launched = std::move(launched_.front());
      launched_.pop_front();
      const UpdateResult result = learner_.Await(launched.update);
      agreed_.save |= result.requests.save;
      agreed_.stop |= result.requests.stop;
      const double own_seconds = launched.data_seconds +
                                 result.values.at("forward_seconds") +
                                 result.values.at("backward_seconds");
      pace_ = launched.samples == 0
                  ? 0
                  : own_seconds / static_cast<double>(launched.samples);
      if (run_.ranks.rank() == 0) Report(launched, result);
      if (writer_ && !result.requests.writing)
        VLA_RETURN_IF_ERROR(writer_->Commit());
      VLA_RETURN_IF_ERROR(CountSkips(launched.step, result));
    }
    return absl::OkStatus();
  }

  void Report(const Launched& launched, const UpdateResult& result) {
    const absl::Time now = absl::Now();
    const double seconds =
        absl::ToDoubleSeconds(now - std::exchange(last_report_, now));
    v1::Step step;
    step.set_step(launched.step);
    step.set_epoch(plan_.Epoch(launched.step));
    step.set_loss(result.loss);
    step.set_grad_norm(result.grad_norm);
    step.set_lr(run_.job.train().optimizer().lr() *
                plan_.RateFactor(launched.step));
    auto& values = *step.mutable_values();
    values.insert(result.values.begin(), result.values.end());
    values["data_seconds"] = launched.data_seconds;
    values.insert(launched.extra_seconds.begin(), launched.extra_seconds.end());
    values["checkpoint_seconds"] = std::exchange(saving_seconds_, 0);
    values["step_seconds"] = seconds;
    values["samples_per_second"] = run_.job.train().batch_size() / seconds;
    run_.supervisor.OnStep(step);
    if (const auto straggler = stragglers_.Add(result.paces, seconds))
      run_.supervisor.OnStraggler(*straggler);

    if (now - last_log_ < kLogInterval && step.step() < plan_.total_steps())
      return;
    last_log_ = now;
    const std::string hits = run_.cache ? run_.cache->TakeSummary() : "";
    run_.supervisor.Log(absl::StrFormat(
        "step %d/%d  loss %.4g  grad_norm %.4g  lr %.3g%s", step.step(),
        plan_.total_steps(), step.loss(), step.grad_norm(), step.lr(),
        hits.empty() ? "" : "  " + hits));
  }

  absl::Status CountSkips(int64_t step, const UpdateResult& result) {
    skipped_in_a_row_ =
        std::isfinite(result.grad_norm) ? 0 : skipped_in_a_row_ + 1;
    // A skipped update changes nothing, so a job that fails here keeps only
    // checkpoints with finite weights.
    if (skipped_in_a_row_ > run_.job.train().max_skipped_updates()) {
      // The other ranks must not get rank 0 killed before it has reported.
      run_.supervisor.OnActivity(Activity::kSaving);
      if (writer_) writer_->Finish().IgnoreError();
      run_.ranks.Barrier();
      return absl::FailedPreconditionError(absl::StrCat(
          "the gradient was not finite in ", Counted(skipped_in_a_row_, "step"),
          " in a row, up to step ", step,
          " (train.max_skipped_updates). Lower train.optimizer.lr, or check "
          "the "
          "data for extreme values."));
    }
    if (skipped_in_a_row_ == 1 && run_.ranks.rank() == 0) {
      run_.supervisor.OnWarning(absl::StrCat(
          "skipped the update of step ", step, ": the gradient is not finite"));
    }
    return absl::OkStatus();
  }

  const Run& run_;
  const Plan& plan_;
  Loader& loader_;
  Learner& learner_;
  FrozenEncodings& encodings_;
  CheckpointWriter* writer_;
  Profiler profiler_{run_, plan_.total_steps()};

  std::deque<Launched> launched_;
  Requests agreed_;
  // This step or a later one is saved, or is about to be.
  int64_t covered_step_ = 0;
  int skipped_in_a_row_ = 0;
  bool warned_of_shapes_ = false;
  // This rank's own seconds for a sample, in the last step that was read.
  double pace_ = 0;
  StragglerWatch stragglers_;
  double saving_seconds_ = 0;
  absl::Time began_ = absl::Now();
  absl::Time last_save_ = began_;
  absl::Time last_report_ = absl::Now();
  absl::Time last_log_ = absl::InfinitePast();
};

absl::Status UseGraphsIfAsked(const Run& run, const Model& model,
                              Learner& learner) {
  if (!run.job.train().cuda_graphs()) return absl::OkStatus();
  VLA_RETURN_IF_ERROR(CheckReplayable(run.job.train(), model));
  if (auto recorder = NewGraphRecorder(run.ranks.device())) {
    learner.ReplayPasses(std::move(recorder));
  } else if (run.ranks.rank() == 0) {
    run.supervisor.OnWarning("train.cuda_graphs has no effect on a CPU");
  }
  return absl::OkStatus();
}

// Gives a new run its weights, and returns lines about them. Of the ranks that
// hold a slice only one makes it, since processors round the same random
// numbers differently.
absl::StatusOr<std::vector<std::string>> FillWeights(const Run& run,
                                                     const Model& model,
                                                     const Learner& learner) {
  const Collective& replicas = learner.groups().replicas;
  const TrainingState state = learner.State();
  const TensorSlices weights = state.Weights();
  PretrainedWeights pretrained;
  if (replicas.rank() == 0) {
    VLA_ASSIGN_OR_RETURN(pretrained,
                         FindPretrained(run.job, *run.stored_job, model,
                                        /*check_sums=*/run.ranks.rank() == 0));
    for (const std::string& warning : pretrained.warnings) {
      if (run.ranks.rank() == 0) run.supervisor.OnWarning(warning);
    }
    VLA_RETURN_IF_ERROR(pretrained.filling.Apply(
        model, weights, run.job.train().seed(),
        [&] { run.supervisor.OnActivity(Supervisor::Activity::kStarting); }));
  }
  for (const auto& [name, slice] : weights) {
    const at::Tensor& values = slice.values;
    if (values.numel() > 0)
      replicas.CopyFromFirstRank(values.as_strided({values.numel()}, {1}));
  }
  for (const auto& [name, slice] : state.average)
    slice.values.copy_(weights.at(name).values);
  return pretrained.report;
}

}  // namespace

absl::Status Train(const Run& run) {
  VLA_ASSIGN_OR_RETURN(const StartingPoint start, FindStartingPoint(run));
  const Checkpoint* resumed = start.checkpoint ? &*start.checkpoint : nullptr;
  const int64_t done = resumed ? resumed->manifest().step() : 0;
  const Plan plan(run.job, start.data);
  VLA_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model,
                       BuildModel(run.job, start.data, start.assets));
  // Before the weights, so that the first batch is read while they are.
  Loader loader(plan, run.data, *model, run.ranks, done + 1, run.job.data());
  VLA_ASSIGN_OR_RETURN(
      const std::unique_ptr<Learner> learner,
      Learner::Create(run.job.train(), *model, run.ranks, run.host));
  VLA_RETURN_IF_ERROR(UseGraphsIfAsked(run, *model, *learner));
  const RankGroups& groups = learner->groups();
  v1::Manifest manifest;
  *manifest.mutable_job() = *run.stored_job;
  *manifest.mutable_data() = start.data;
  *manifest.mutable_platform() =
      DescribePlatform(run.ranks.device(), run.ranks.size());
  manifest.mutable_platform()->set_shards(groups.shards.size());

  std::vector<std::string> loaded;
  if (resumed) {
    WarnOfMove(run, resumed->manifest().platform(), manifest.platform());
    VLA_RETURN_IF_ERROR(resumed->Restore(learner->State()));
    run.supervisor.Log("resuming from " + resumed->folder().string());
  } else {
    VLA_ASSIGN_OR_RETURN(loaded, FillWeights(run, *model, *learner));
  }

  if (run.ranks.rank() == 0) {
    v1::TrainingStart report;
    report.set_step(done);
    report.set_epoch(plan.Epoch(done));
    report.set_total_steps(plan.total_steps());
    report.set_training_samples(start.data.training_samples());
    report.set_summary(Summarize(*model, start.data, plan, run.job.train(),
                                 groups.shards.size()));
    for (const std::string& line : loaded) report.add_weights(Printable(line));
    run.supervisor.OnStart(report);
    if (!resumed && plan.warmup_steps() > plan.total_steps()) {
      run.supervisor.OnWarning(
          absl::StrCat("the run ends before its warm-up of ",
                       Counted(plan.warmup_steps(), "step"), " does"));
    }
  }
  std::optional<CheckpointWriter> writer;
  if (groups.replicas.rank() == 0) {
    writer.emplace(run.destination, manifest, start.assets, learner->State(),
                   resumed, groups.shards, run.supervisor);
    if (!resumed && plan.SavesAfter(0)) {
      VLA_RETURN_IF_ERROR(writer->Save(0, plan.SuitesDueAfter(0)));
    }
  }
  FrozenEncodings encodings(run, *model, *learner);
  VLA_RETURN_IF_ERROR(Trainer(run, plan, loader, *learner, encodings,
                              writer ? &*writer : nullptr)
                          .TrainFrom(done + 1));
  // A rank that left early would look like a failure to one that is not done.
  run.ranks.Barrier();
  return absl::OkStatus();
}

}  // namespace vla
