#include "common/job/command.h"

#include <cmath>
#include <string>
#include <vector>

#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "tests/support/testing.h"
#include "worker/command/line_cutter.h"
#include "worker/command/trainer_history.h"

namespace vla::test {
namespace {

TEST(CommandJobTest, FillsPlaceholdersAndLeavesOtherBraces) {
  const Placeholders values = {{"step", "42"}, {"dir", "/a {step}"}};
  EXPECT_EQ(Must(FillIn("{dir}/{step:06}/{STEP:01}", values)),
            "/a {step}/000042/42");
  EXPECT_EQ(Must(FillIn("{\"a\": {step}}\n${HOME} {{step}} {1} {}", values)),
            "{\"a\": 42}\n${HOME} {step} {1} {}");
  EXPECT_THAT(ErrorOf(FillIn("{stpe}", values)),
              HasSubstr("{stpe} is no placeholder; use one of dir, step"));
}

TEST(CommandJobTest, HasNoneOfAModelsSettings) {
  const TempDir dir;
  const v1::Job job = WithDefaults(Must(
      ReadJobFile(Write(dir / "own.yaml", "command: {run: [train, '']}"))));
  EXPECT_EQ(job.command().working_dir(), dir.path());
  EXPECT_FALSE(job.has_train() || job.has_checkpoint() ||
               job.has_stall_seconds());
  EXPECT_THAT(CheckJob(job), IsEmpty());
}

TEST(CommandJobTest, RefusesWhatWouldHaveNoEffect) {
  const TempDir dir;
  const fs::path file = Write(dir / "own.yaml", "command: {run: [train]}");
  for (const auto& [setting, error] : std::map<std::string, std::string>{
           {"train.steps=5", "train: does not go with `command`"},
           {"checkpoint.keep=1", "checkpoint: does not go with `command`"},
           {"command.run=[python train.py]", "make each word an entry"},
           {"command.run.1={steps}", "command.run.1: has {steps}, so set"},
           {"command.env.0=DEBUG", "command.env.0: must be NAME=VALUE"},
           {"command.patterns.0=(", "command.patterns.0: is no RE2"},
           {"command.patterns.0=loss (.*)", "name a group"},
           {"command.patterns.0=(?P<loss>.*)", "none gives the step"},
           {"command.log_every_steps=5", "needs a pattern that picks a metric"},
           {"command.checkpoint_path=x{step}", "group named checkpoint"}}) {
    EXPECT_THAT(ErrorOf(ReadJobFile(file, {setting})), HasSubstr(error));
  }
}

TEST(LineCutterTest, TellsAProgressBarFromWindowsLineEnds) {
  LineCutter cutter;
  std::vector<std::string> lines;
  for (const char byte :
       std::string("\r10%\r20%\x1b[1;32m ok\x1b[0m\r\n\nend\n")) {
    for (const auto& [text, passing] : cutter.Add({&byte, 1}))
      lines.push_back(text + (passing ? "~" : ""));
  }
  EXPECT_THAT(lines, ElementsAre("10%~", "20% ok", "end"));
  EXPECT_EQ(cutter.Add(std::string(1 << 20, 'x') + "\n").at(0).text.size(),
            LineCutter::kMaxLineBytes);
}

class TrainerHistoryTest : public ::testing::Test {
 protected:
  void Begin(const std::string& settings, int64_t resumed_step = 0) {
    auto command = Parse<v1::CommandSettings>(settings);
    command.set_working_dir(dir_.path());
    patterns_.emplace(command, Placeholders(), resumed_step);
    history_.emplace(command, resumed_step, [this](const v1::RankReport& news) {
      if (news.has_step()) steps_.push_back(news.step());
      if (news.has_warning()) warnings_.push_back(news.warning());
      if (news.has_start()) start_ = news.start().step();
      if (news.has_checkpoint()) saved_.push_back(news.checkpoint().step());
    });
  }

  // Each takes a second.
  void Say(const std::optional<Statement>& statement) {
    now_ += absl::Seconds(1);
    if (statement) history_->Add(*statement, now_);
    history_->Flush(now_);
  }
  void Report(std::string_view line) { Say(Must(ReadReportLine(line))); }
  void Log(std::string_view line) { Say(Must(patterns_->Read(line))); }

  TempDir dir_;
  absl::Time now_;
  std::optional<LogPatterns> patterns_;
  std::optional<TrainerHistory> history_;
  int64_t start_ = -1;
  std::vector<v1::Step> steps_;
  std::vector<int64_t> saved_;
  std::vector<std::string> warnings_;
};

TEST_F(TrainerHistoryTest, TellsAMissingLossFromOneThatIsNotANumber) {
  Begin("");
  Report(R"({"step": 10, "Loss": NaN})");
  Report(R"({"step": 2e1, "lr": 1e-4})");
  Report(R"({"accuracy": 0.5})");
  EXPECT_EQ(start_, 9);
  ASSERT_EQ(steps_.size(), 3);
  EXPECT_TRUE(std::isnan(steps_[0].loss()) && IsReported(steps_[0].loss()));
  EXPECT_FALSE(IsReported(steps_[2].loss()));
  EXPECT_EQ(steps_[2].step(), 20);
  EXPECT_EQ(steps_[2].lr(), 1e-4);
  EXPECT_EQ(steps_[2].values().at("accuracy"), 0.5);
  EXPECT_EQ(steps_[2].values().at("step_seconds"), 0.1);
}

TEST_F(TrainerHistoryTest, WarnsOnceOfWhatItIgnores) {
  Begin("", 100);
  Report(R"({"step": 5, "epoch": -1, "\u001b[2J": 1})");
  Report(R"({"step": 4, "loss": 1})");
  Report(R"({"step": 3, "loss": 1})");
  Report(R"({"step": 5, "checkpoint": "nowhere"})");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("\\x1b[2J"), HasSubstr("epoch"),
                                     HasSubstr("did not resume from step 100"),
                                     HasSubstr("step 4, which came after"),
                                     HasSubstr("there is no")));
  EXPECT_EQ(steps_.size(), 1);
  EXPECT_THAT(saved_, IsEmpty());
  for (const char* line : {"loss 1", "[1]", R"({"step": 1.5})",
                           R"({"step": "1"})", R"({"checkpoint": 5})"})
    EXPECT_FALSE(ReadReportLine(line).ok()) << line;
}

TEST_F(TrainerHistoryTest, CountsLinesAndWaitsForASaveToEnd) {
  Begin(R"x(patterns: ['loss:(?P<loss>\\S+)', 'saving (?P<saving>\\d+)']
            log_every_steps: 200 checkpoint_path: '{step:06}')x",
        1100);
  Write(dir_ / "001200/weights", "");
  Write(dir_ / "001400/weights", "");
  Log("step:1K loss:0.5");
  Log("saving 1200");
  Log("something else");
  EXPECT_THAT(saved_, IsEmpty());
  Log("step:1K loss:0.25");
  Log("saving 1400");
  history_->Close(/*ended_well=*/false);
  EXPECT_THAT(saved_, ElementsAre(1200));
  history_->Close(/*ended_well=*/true);
  EXPECT_THAT(saved_, ElementsAre(1200, 1400));
  ASSERT_EQ(steps_.size(), 2);
  EXPECT_EQ(steps_[1].step(), 1400);
  EXPECT_EQ(steps_[1].loss(), 0.25);
}

TEST_F(TrainerHistoryTest, KeepsTheNumbersOfAReportThatAlsoHasText) {
  Begin("");
  Report(R"({"step": 5, "phase": "train", "loss": 2})");
  EXPECT_EQ(steps_.at(0).loss(), 2);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("phase")));
}

TEST_F(TrainerHistoryTest, TrustsNoSaveThatAStopMayHaveBrokenOff) {
  Begin("");
  Write(dir_ / "last", "");
  Report(R"({"step": 1, "saving": "last"})");
  history_->Interrupt();
  history_->Close(/*ended_well=*/true);
  EXPECT_THAT(saved_, IsEmpty());
  Report(R"({"step": 1, "saving": "last"})");
  history_->Close(/*ended_well=*/true);
  EXPECT_THAT(saved_, ElementsAre(1));
}

TEST_F(TrainerHistoryTest, NeverTakesARoundedStepForAnExactOne) {
  Begin(R"x(patterns: 'step:(?P<step>\\S+)')x");
  EXPECT_THAT(ErrorOf(patterns_->Read("step:1K")),
              HasSubstr("command.log_every_steps"));
}

TEST_F(TrainerHistoryTest, ThinsAFloodButKeepsItsLastStep) {
  Begin("");
  for (int64_t step = 1; step <= 50'000; ++step)
    history_->Add({.step = step}, now_);
  history_->Close(/*ended_well=*/true);
  EXPECT_EQ(steps_.size(), TrainerHistory::kBurstReports + 1);
  EXPECT_EQ(steps_.back().step(), 50'000);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("some are left out")));
}

}  // namespace
}  // namespace vla::test
