// The disk's faults. tests/interop has TensorBoard itself read the files.
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "common/job/command.h"
#include "proto/tensorboard.pb.h"
#include "tests/support/testing.h"
#include "worker/tensorboard/evaluation_run.h"
#include "worker/tensorboard/recorder.h"
#include "worker/tensorboard/run_folder.h"
#include "worker/tensorboard/training_run.h"

namespace vla::test {
namespace {

// Each summary as "STEP TAG TAG...". A record that is cut short ends the list.
std::vector<std::string> SummariesIn(const fs::path& file) {
  const std::string bytes = Exists(file) ? Contents(file) : "";
  std::vector<std::string> summaries;
  for (size_t at = 0, size = 0; at + 12 <= bytes.size(); at += size + 16) {
    std::memcpy(&size, &bytes[at], sizeof(size));
    if (at + size + 16 > bytes.size()) break;
    tensorboard::Event event;
    EXPECT_TRUE(event.ParseFromString(bytes.substr(at + 12, size)));
    if (!event.has_summary()) continue;
    std::string& text = summaries.emplace_back(absl::StrCat(event.step()));
    for (const auto& value : event.summary().value())
      absl::StrAppend(&text, " ", value.tag());
  }
  return summaries;
}

class TensorBoardTest : public ::testing::Test {
 protected:
  v1::Assignment Attempt(int number, const std::string& name = "run") const {
    v1::Assignment assignment;
    assignment.set_job_id("job");
    assignment.set_attempt(number);
    assignment.set_checkpoint_dir(dir_ / "job");
    assignment.mutable_job()->set_name(name);
    return assignment;
  }
  fs::path FileOf(int attempt) const {
    return dir_ / "job/tensorboard/run" / tensorboard::AttemptFileName(attempt);
  }
  static v1::RankReport Report(const std::string& text) {
    return Parse<v1::RankReport>(text);
  }
  static v1::RankReport StepReport(int step) {
    v1::RankReport report;
    report.mutable_step()->set_step(step);
    return report;
  }
  std::vector<std::string> Warnings() {
    const absl::MutexLock lock(mutex_);
    return warnings_;
  }
  void StartRecorder(absl::Duration patience = absl::Minutes(1)) {
    recorder_.emplace(
        [this](const v1::WorkerReport& report) {
          const absl::MutexLock lock(mutex_);
          warnings_.push_back(report.rank().warning());
        },
        patience);
  }

  TempDir dir_;
  absl::Mutex mutex_;
  std::vector<std::string> warnings_;
  std::optional<tensorboard::Recorder> recorder_;
};

TEST_F(TensorBoardTest, AnyNameGivesOneFolder) {
  using tensorboard::FolderName;
  EXPECT_EQ(FolderName("act-lr=1e-3,größe"), "act-lr=1e-3,größe");
  EXPECT_EQ(FolderName("../a b/\n\xff"), "_.._a_b___");
  EXPECT_EQ(FolderName(""), "_");
  EXPECT_THAT(FolderName("my.tfevents"), Not(HasSubstr("tfevents")));
}

TEST_F(TensorBoardTest, ACommandsMissingMetricsAreLeftOutButNotItsNans) {
  tensorboard::TrainingRun run(Attempt(1), 0, absl::UnixEpoch());
  auto step = Parse<v1::Step>(
      "step: 10 loss: nan values {key: 'step_seconds' value: 1}");
  step.set_grad_norm(kNotReported);
  step.set_lr(kNotReported);
  Must(run.Add(step, absl::UnixEpoch()));
  Must(run.Add(step, absl::UnixEpoch()));
  Must(run.Flush());
  EXPECT_THAT(SummariesIn(FileOf(1)),
              ElementsAre("10 train/loss time/step_seconds"));
}

TEST_F(TensorBoardTest, AStepThatComesAgainAddsItsNewValues) {
  tensorboard::TrainingRun run(Attempt(1), 5, absl::UnixEpoch());
  for (const char* text :
       {"step: 5", "step: 6", "step: 6 values {key: 'acc' value: 1}", "step: 7",
        "step: 6 values {key: 'stale' value: 1}"}) {
    auto step = Parse<v1::Step>(text);
    step.set_grad_norm(kNotReported);
    step.set_lr(kNotReported);
    Must(run.Add(step, absl::UnixEpoch()));
  }
  Must(run.Flush());
  EXPECT_THAT(SummariesIn(FileOf(1)),
              ElementsAre("6 train/loss", "6 train/acc", "7 train/loss"));
}

TEST_F(TensorBoardTest, ALaterAttemptSilencesOneThatWasCutOff) {
  const absl::Time time = absl::UnixEpoch();
  tensorboard::TrainingRun cut_off(Attempt(1), 0, time);
  Must(cut_off.Add(StepReport(1).step(), time));
  Must(cut_off.Flush());
  Must(tensorboard::TrainingRun(Attempt(2, "renamed"), 0, time).Flush());
  Must(cut_off.Add(StepReport(2).step(), time));
  Must(cut_off.Flush());
  EXPECT_TRUE(Exists(FileOf(2)));
  EXPECT_EQ(SummariesIn(FileOf(1)).size(), 1);
}

TEST_F(TensorBoardTest, AFullDiskWarnsOnceAndLosesNothingIfSpaceReturns) {
  StartRecorder();
  const auto listener = recorder_->ListenTo(Attempt(1));
  {
    rlimit limit = {};
    getrlimit(RLIMIT_FSIZE, &limit);
    const absl::Cleanup restore = [limit] { setrlimit(RLIMIT_FSIZE, &limit); };
    limit.rlim_cur = 1'000'001;
    setrlimit(RLIMIT_FSIZE, &limit);
    listener(Report("start {}"));
    for (int step = 1; step <= 20'000; ++step) listener(StepReport(step));
    WaitUntil("it warns", [&] { return !Warnings().empty(); });
  }
  recorder_.reset();
  EXPECT_EQ(SummariesIn(FileOf(1)).size(), 20'000);
  EXPECT_THAT(Warnings(), ElementsAre(HasSubstr(FileOf(1).string())));
}

TEST_F(TensorBoardTest, ADiskThatHangsHoldsUpNeitherReportsNorTheEnd) {
  // Opening it blocks until there is a reader.
  Must(MakeFolders(FileOf(1).parent_path()));
  ASSERT_EQ(mkfifo(FileOf(1).c_str(), 0600), 0);
  StartRecorder(absl::Milliseconds(1));
  const auto listener = recorder_->ListenTo(Attempt(1));
  listener(Report("start {}"));
  const v1::RankReport step = StepReport(1);
  WaitUntil("steps are given up", [&] {
    for (int i = 0; i < 60'000; ++i) listener(step);
    return !Warnings().empty();
  });
  EXPECT_THAT(Warnings(), ElementsAre(HasSubstr("wait for the disk")));
  listener(Report("exit {}"));
  recorder_.reset();
  // Lets the thread finish.
  EXPECT_THAT(Contents(FileOf(1)), HasSubstr("train/loss"));
}

TEST_F(TensorBoardTest, APictureThatIsMissingOrTooLargeCostsOnlyItself) {
  auto assignment =
      Parse("evaluation {id: 1 suite: 'own' checkpoint {step: 7}}", Attempt(1));
  assignment.mutable_evaluation()->set_folder(dir_ / "job/media");
  fs::resize_file(Write(dir_ / "job/media/huge.png", ""), 65'000'000);
  Write(dir_ / "job/media/small.JPG", "picture");
  const auto result = Parse<v1::EvaluationResult>(
      "values {key: 'score' value: 1} "
      "media: ['huge.png', 'gone.png', 'film.mp4', 'small.JPG']");
  EXPECT_THAT(
      ErrorOf(tensorboard::WriteEvaluation(assignment, result, absl::Now())),
      AllOf(HasSubstr("huge.png"), HasSubstr("64 MB")));
  const fs::path folder = dir_ / "job/tensorboard/run/own";
  EXPECT_THAT(SummariesIn(folder / NamesIn(folder).at(0)),
              ElementsAre("7 eval/own/score eval/own/small.JPG"));

  Must(RemoveAll(dir_ / "job"));
  Must(tensorboard::WriteEvaluation(assignment, result, absl::Now()));
  EXPECT_THAT(NamesIn(dir_.path()), IsEmpty());
}

}  // namespace
}  // namespace vla::test
