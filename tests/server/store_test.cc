#include <cmath>

#include "server/metrics/metrics.h"
#include "server/store/history.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

class StoreTest : public ::testing::Test, protected Harness {
 protected:
  void SetUp() override {
    Connect("w");
    Submit("j", R"(name: "x'); DROP TABLE jobs; --\"\n\\")");
    StartTraining("j", 0);
  }
  template <typename Page>
  Page Read(int64_t after = 0) {
    Page page;
    Must(Must(History::Open(database()))->Read("j", after, page));
    return page;
  }
  std::vector<std::string> Column(const std::string& sql) {
    std::vector<std::string> values;
    Must(Must(Sqlite::Open(database()))
             .Query(sql, {}, [&](const Sqlite::Row& row) {
               values.emplace_back(row.Bytes(0));
             }));
    return values;
  }
};

TEST_F(StoreTest, ARestartReplacesTheStepsAndEpochsThatAreDoneAgain) {
  Steps("j", 9);
  Save("j", 6);
  Rank("j", 0, "exit { failure { message: 'x' } }");
  StartTraining("j", 6);
  Steps("j", 8);
  EXPECT_THAT(Column("SELECT CAST(loss AS INTEGER) FROM steps ORDER BY step"),
              ElementsAre("1", "2", "3", "4", "5", "6", "14", "16"));
  const auto epochs = Read<v1::ListEpochsResponse>().epochs();
  ASSERT_EQ(epochs.size(), 2);
  EXPECT_EQ(epochs[0].mean_loss(), 2.5);
  EXPECT_EQ(epochs[1].mean_loss(), (5 + 6 + 14 + 16) / 4.0);
  EXPECT_EQ(Read<v1::ListStepsResponse>(/*after=*/6).steps(0).step(), 7);
  EXPECT_THAT(Column("SELECT outcome FROM attempts"),
              ElementsAre("failed", ""));
}

TEST_F(StoreTest, KeepsNumbersThatAreNotFinite) {
  Rank("j", 0,
       "step { step: 1 loss: nan grad_norm: inf values { key: 'a' value: nan } "
       "}");
  const v1::Step step = Read<v1::ListStepsResponse>().steps(0);
  EXPECT_TRUE(std::isnan(step.loss()));
  EXPECT_TRUE(std::isinf(step.grad_norm()));
  EXPECT_TRUE(std::isnan(step.values().at("a")));
}

TEST_F(StoreTest, ANameStaysTextInSqlAndInMetrics) {
  Restart();
  EXPECT_THAT(Column("SELECT name FROM jobs"),
              ElementsAre(Status("j").job().name()));
  EXPECT_THAT(
      RenderMetrics(core(), now_ms()),
      HasSubstr(
          R"(name="x'); DROP TABLE jobs; --\"\n\\",owner="owner",state="running"} 1)"));
}

TEST_F(StoreTest, AJobsSeriesEndAnHourAfterIt) {
  Save("j", 100);
  ExitAll("j");
  EXPECT_THAT(RenderMetrics(core(), now_ms()), HasSubstr("vla_job_step"));
  EXPECT_THAT(RenderMetrics(core(), now_ms() + 3'600'000),
              AllOf(Not(HasSubstr("vla_job_step")),
                    HasSubstr("vla_jobs{state=\"succeeded\"} 1")));
}

TEST_F(StoreTest, ACommitIsAllOrNothing) {
  Effects effects;
  effects.history = {{"j", row::AddCheckpoint{}},
                     {"no such job", row::AddCheckpoint{}}};
  EXPECT_THAT(ErrorOf(Must(Store::Open(database())).Commit(effects)),
              HasSubstr("FOREIGN KEY"));
  EXPECT_THAT(Column("SELECT step FROM checkpoints"), IsEmpty());
}

TEST_F(StoreTest, MigratesVersionOne) {
  Rank("j", 0, "log_line: 'kept'");
  Must(Must(Sqlite::Open(database()))
           .RunScript(
               "DROP TABLE step_summaries; ALTER TABLE attempts DROP "
               "COLUMN from_step; ALTER TABLE steps DROP COLUMN unreported;"
               "DROP TABLE evaluations; ALTER TABLE logs DROP COLUMN "
               "evaluation; PRAGMA user_version = 1"));
  Restart();
  EXPECT_EQ(State("j"), "running");
  EXPECT_EQ(Read<v1::ListLogsResponse>().lines().at(0).text(), "kept");
  EXPECT_THAT(Read<v1::ListEvaluationsResponse>().evaluations(), IsEmpty());
}

TEST_F(StoreTest, IsVersionedAndRefusesWhatItCannotRead) {
  EXPECT_THAT(Column("PRAGMA journal_mode"), ElementsAre("wal"));
  EXPECT_THAT(Column("PRAGMA user_version"), ElementsAre("3"));
  Column("PRAGMA user_version = 99");
  EXPECT_THAT(ErrorOf(Store::Open(database())),
              HasSubstr("has format version 99"));

  const TempDir dir;
  Must(Must(Sqlite::Open(dir / "other.db")).RunScript("CREATE TABLE t (x)"));
  EXPECT_THAT(ErrorOf(Store::Open(dir / "other.db")),
              HasSubstr("another program"));
  EXPECT_THAT(ErrorOf(Store::Open(Write(dir / "text", std::string(999, 'x')))),
              HasSubstr("text: file is not a database"));
}

}  // namespace
}  // namespace vla::test
