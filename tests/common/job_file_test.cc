#include "common/job/job_file.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/job/resolve.h"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

constexpr char kPlain[] = R"(model:
  act: {chunk_size: 16}
data:
  datasets:
    - path: ../sets/one
train:
  steps: 10000
  optimizer: {lr: 0.0001}
  schedule: {kind: cosine}
)";

class JobFileTest : public ::testing::Test {
 protected:
  absl::StatusOr<v1::Job> Read(const std::string& text,
                               const std::vector<std::string>& overrides = {}) {
    return ReadJobFile(Write(dir_ / "jobs/pick.yaml", text), overrides);
  }
  static std::string With(std::string_view from, std::string_view to) {
    return absl::StrReplaceAll(kPlain, {{from, to}});
  }

  TempDir dir_;
};

TEST_F(JobFileTest, FillsInDefaults) {
  const v1::Job job = WithDefaults(Must(Read(kPlain, {"resources.ranks=3"})));
  EXPECT_EQ(job.name(), "pick");
  EXPECT_EQ(job.data().datasets(0).path(), dir_ / "sets/one");
  EXPECT_EQ(job.model().act().n_action_steps(), 16);
  EXPECT_TRUE(job.model().act().has_dim_model());
  EXPECT_EQ(job.train().micro_batch_size(), 3);
  EXPECT_THAT(job.train().optimizer().betas(), ElementsAre(0.9, 0.999));
  EXPECT_FALSE(job.checkpoint().has_every_steps());
  EXPECT_THAT(CheckJob(job), IsEmpty());
  EXPECT_EQ(WithDefaults(job).DebugString(), job.DebugString());
}

TEST_F(JobFileTest, OverridesMergeIntoASectionOrClearIt) {
  const v1::Job job =
      Must(Read(kPlain, {"train={steps: 5, seed: 2}", "train.schedule=null"}));
  EXPECT_EQ(job.train().steps(), 5);
  EXPECT_EQ(job.train().optimizer().lr(), 0.0001);
  EXPECT_FALSE(job.train().has_schedule());
}

TEST_F(JobFileTest, ReadsFilesAsPeopleSaveThem) {
  const std::string expected = Must(Read(kPlain)).DebugString();
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string(kPlain)) utf16 += {letter, '\0'};
  for (const std::string& text :
       {With("\n", "\r\n"), With("\n", "\r"),
        "\xEF\xBB\xBF" + std::string(kPlain), utf16,
        absl::StrCat("---\n", kPlain, "---\n"), With("0.0001", "1e-4"),
        With("0.0001", "\"1.0E-4\""), With("10000", "1e4"),
        With("10000", "10_000"), With("10000", "010000"),
        With("10000", "10000.0"), With("cosine", "Cosine"),
        With("steps", "STEPS"), With("chunk_size", "chunk-size"),
        With("one", "one/"), With("model:", "name:\nmodel:"),
        absl::StrCat(kPlain, "  seed:\n  epochs: null\n")}) {
    EXPECT_EQ(Must(Read(text)).DebugString(), expected) << text;
  }
}

TEST_F(JobFileTest, NamesFileLineKeyAndRemedy) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {With("steps", "stpes"),
       ":7: train.stpes: unknown key; the nearest valid one is train.steps"},
      {With("lr", "learning_rate"),
       "the nearest valid one is train.optimizer.lr"},
      {With("steps", "lr"), "the nearest valid one is train.optimizer.lr"},
      {With("steps", "max_restarts"), "the nearest valid one is max_restarts"},
      {With("act:", "akt:"),
       ":2: model.akt: unknown key; the nearest valid one is model.act"},
      {With("10000", "many"),
       ":7: train.steps: expected a whole number such as 10000, not \"many\""},
      {With("10000", "1.5"), "expected a whole number"},
      {With("10000", "10.000"), "expected a whole number"},
      {With("10000", "10,000"), "expected a whole number"},
      {With("10000", "1e30"), "expected a smaller number"},
      {With("10000", "0"), ":7: train.steps: must be at least 1, not 0"},
      {With("10000", "[1]"), "expected a single value"},
      {With("0.0001", "nan"), ":8: train.optimizer.lr: expected a number"},
      {With("cosine", "step"),
       ":9: train.schedule.kind: expected one of constant, linear, cosine"},
      {With("kind: cosine", "min_lr: 0"),
       "min_lr: needs kind to be linear or cosine"},
      {With("cosine", "cosine, min_lr: 1"),
       "must be at most train.optimizer.lr"},
      {With("16", "16, n_heads: 7"),
       ":2: model.act.dim_model: must be a multiple of n_heads (7)"},
      {With("16", "16, n_action_steps: 17"), "must be at most chunk_size (16)"},
      {With("16", "16, temporal_ensemble_coeff: 0.01"),
       "needs n_action_steps to be 1"},
      {With("  steps: 10000\n", ""),
       ":6: train: has no length; add train.steps or train.epochs"},
      {With("    - path", "    path"), ":4: data.datasets: expected a list"},
      {With("path: ../sets/one", "{}"), ":5: data.datasets.0.path: is missing"},
      {With("one", "caf\xe9"), "save the file as UTF-8"},
      {With("  steps", "\tsteps"), "not tabs"},
      {With(": ", ":\u00A0"), "no-break spaces"},
      {absl::StrCat(kPlain, "  epochs: 2\n"),
       ":10: train.epochs: cannot be given together with train.steps"},
      {With("data:", "  pi0:\ndata:"),
       ":3: model.pi0: cannot be given together with model.act"},
      {absl::StrCat(kPlain, "  <<: {seed: 1}\n"), ":10: train: merge keys"},
      {absl::StrCat(kPlain, "  Steps: 2\n"),
       ":10: train.steps: already given at"},
      {absl::StrCat(kPlain, "  sharding: zero3\n"),
       "train.sharding: expected one of none, optimizer, full"},
      {absl::StrCat(kPlain, "---\nname: b\n"), "a second YAML document"},
      {"", "not a job file"},
      {"train: {steps: [", "not valid YAML"},
      {"a: " + std::string(100'000, '['), "nested too deeply"},
      {std::string(2 << 20, '#'), "larger than the limit"},
  };
  for (const auto& [text, message] : cases) {
    const absl::Status status = Read(text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << message;
    EXPECT_THAT(ErrorOf(status),
                AllOf(HasSubstr("pick.yaml"), HasSubstr(message)));
  }
}

TEST_F(JobFileTest, ReportsSeveralProblemsAtOnce) {
  EXPECT_THAT(ErrorOf(Read(absl::StrCat(kPlain, "  sed: 1\nnmae: x\n"))),
              AllOf(HasSubstr("train.seed\n"), HasSubstr(":11: nmae")));
}

TEST_F(JobFileTest, AppliesOverrides) {
  const v1::Job job = Must(Read(
      kPlain, {"train.epochs=1.5", "data.datasets.0.path=a=b",
               "name=no # comment: [", "data.image_size=[96, 128]",
               "data.image_size.1=64", "train.optimizer.groups.0.match=*.bias",
               "train.schedule={warmup_steps: 3}"}));
  EXPECT_EQ(job.train().epochs(), 1.5);
  EXPECT_FALSE(job.train().has_steps());
  EXPECT_EQ(job.data().datasets(0).path(), fs::current_path() / "a=b");
  EXPECT_EQ(job.name(), "no # comment: [");
  EXPECT_THAT(job.data().image_size(), ElementsAre(96, 64));
  EXPECT_EQ(job.train().optimizer().groups(0).match(), "*.bias");
  EXPECT_EQ(job.train().schedule().kind(), v1::ScheduleSettings::COSINE);
}

TEST_F(JobFileTest, BlamesTheOverride) {
  const std::map<std::string, std::string> cases = {
      {"train.step=5", "the nearest valid one is train.steps"},
      {"train.steps", "expected KEY=VALUE"},
      {"train.steps=", "expected a whole number"},
      {"train.steps=-1", "must be at least 1"},
      {"train.steps.x=1", "has no keys under it"},
      {"data.datasets.2.path=x", "an index from 0 to 1"},
      {"data.datasets.0.path=", "must not be empty"},
      {"data.image_size=[1]", "must be a list of 2 values"}};
  for (const auto& [assignment, message] : cases) {
    EXPECT_THAT(ErrorOf(Read(kPlain, {assignment})),
                AllOf(HasSubstr("--set \"" + assignment), HasSubstr(message)));
  }
}

TEST(JobDocsTest, EveryExampleIsValid) {
  int jobs = 0;
  for (const auto& entry :
       fs::recursive_directory_iterator(SourcePath("examples"))) {
    if (entry.path().extension() != ".yaml") continue;
    EXPECT_EQ(ErrorOf(ReadJobFile(entry.path())), "ok");
    ++jobs;
  }
  EXPECT_GT(jobs, 0);
}

}  // namespace
}  // namespace vla::test
