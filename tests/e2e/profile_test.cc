#include <csignal>

#include "tests/support/cluster.h"

namespace vla::test {
namespace {

using ProfileTest = ClusterTest;

TEST_F(ProfileTest, TracesEitherRankOfARunningJob) {
  const std::string job = SubmitEndless();
  const Json profile = Ask({"profile", job, "--steps", "2", "--rank", "1"});
  EXPECT_EQ(profile["rank"], 1);
  EXPECT_EQ(profile["last_step"], profile["first_step"].get<int64_t>() + 1);
  EXPECT_EQ(profile["operations"].size(), 20);
  const fs::path path = profile["path"].get<std::string>();
  EXPECT_EQ(path.parent_path(), home() / "jobs" / job / "profiles");
  EXPECT_THAT(Json::parse(Contents(path))["traceEvents"].dump(),
              HasSubstr("\"step " + profile["last_step"].dump() + "\""));

  EXPECT_THAT(Run({"profile", job}).out,
              AllOf(HasSubstr("of rank 0"), HasSubstr("aten::"),
                    HasSubstr("-rank-0.json")));
  EXPECT_EQ(Events(job, "profile").size(), 2);
  EXPECT_EQ(Run({"profile", job, "--rank", "2"}).code, 2);
}

TEST_F(ProfileTest, SaysSoWhenTheJobRestartsMeanwhile) {
  const std::string job = SubmitEndless({"resources.ranks=1"});
  const pid_t rank = RankPid(job, 0);
  kill(rank, SIGSTOP);
  Background waiting(CommandFor("vlactl", {"profile", job}));
  WaitUntil("the order stands",
            [&] { return absl::StrContains(waiting.err(), "Recording"); });
  kill(rank, SIGKILL);
  const Outcome outcome = waiting.Finish();
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("attempt 1 ended before"));
}

TEST_F(ProfileTest, TheJobFilesWindowChangesNoBit) {
  const std::string job = Train({"profile.wait=2", "profile.active=2"});
  EXPECT_THAT(Events(job, "profile"),
              ElementsAre(HasSubstr("profiles/steps-4-5-rank-0.json")));
  EXPECT_THAT(Run({"logs", job}).out, HasSubstr("calls  host  aten::"));
  ExpectSameRun(job, Train());
  const Outcome late = Run({"profile", job});
  EXPECT_EQ(late.code, 1);
  EXPECT_THAT(late.err, HasSubstr("only one that is training"));
}

}  // namespace
}  // namespace vla::test
