#include "tests/server/harness.h"

namespace vla::test {
namespace {

// The job "base" keeps one checkpoint, and fills the only slot.
class OriginsTest : public ::testing::Test, protected Harness {
 protected:
  void SetUp() override {
    Connect("w", 1);
    Submit("base", "name: 'a@b' checkpoint { keep: 1 }");
    StartTraining("base", 0);
    SaveAt(10);
  }
  void SaveAt(int step) {
    Steps("base", step);
    Rank("base", 0,
         absl::StrCat("checkpoint { step: ", step, " path: '/out/base/", step,
                      "' }"));
  }
  void FinishBase() {
    SaveAt(100);
    ConfirmDeletions("w");
    ExitAll("base");
  }
};

TEST_F(OriginsTest, ACheckpointIsPinnedAndKeptUntilTheJobHasItsOwn) {
  Submit("next", "pretrained { job: 'a@b@latest' }");
  SaveAt(20);
  Restart();
  Connect("w", 1);
  FinishBase();
  EXPECT_THAT(Checkpoints("base"), ElementsAre(10, 100));
  const v1::Pretrained entry =
      core().OrdersFor("w").assignments().at(0).job().pretrained(0);
  EXPECT_EQ(entry.job(), "base@10");
  EXPECT_EQ(entry.path(), "/out/base/10");
  EXPECT_THAT(ErrorOf(core().Remove(Job("base"))),
              HasSubstr("job next starts from step 10"));

  StartTraining("next", 0);
  Steps("next", 1);
  Save("next", 1);
  EXPECT_THAT(Checkpoints("base"), ElementsAre(100));
  Must(core().Remove(Job("base")));
}

TEST_F(OriginsTest, AJobThatEndedEarlyKeepsItsPinForAResume) {
  Submit("next", "pretrained { job: 'base' }");
  Must(Job("next").Cancel());
  SaveAt(20);
  const v1::Job given = Job("next").record().submitted();
  Must(core().Resume(Job("next"), given));
  Must(Job("next").Cancel());
  SaveAt(30);
  EXPECT_THAT(Checkpoints("base"), ElementsAre(10, 30));

  v1::Job moved = given;
  moved.mutable_pretrained(0)->set_job("base@30");
  Must(core().Resume(Job("next"), moved));
  Must(Job("next").Cancel());
  SaveAt(40);
  EXPECT_THAT(Checkpoints("base"), ElementsAre(30, 40));
  Must(core().Remove(Job("next")));
  Commit();
  EXPECT_THAT(Checkpoints("base"), ElementsAre(40));
}

TEST_F(OriginsTest, APathIntoACheckpointHoldsItToo) {
  Submit("next", "pretrained { path: '/out/base/10/model.safetensors' }");
  SaveAt(20);
  EXPECT_THAT(Checkpoints("base"), ElementsAre(10, 20));
}

TEST_F(OriginsTest, SubmitRefusesWhatIsNotThere) {
  const auto error = [&](const std::string& entry) {
    return ErrorOf(core().Submit(Request("key", "pretrained {" + entry + "}"),
                                 "next", "/out"));
  };
  EXPECT_THAT(error("job: 'other'"),
              HasSubstr("pretrained.0.job: there is no"));
  EXPECT_THAT(error("job: 'base@7'"), HasSubstr("no checkpoint of step 7"));
  EXPECT_THAT(error("job: 'base@BEST'"), HasSubstr("no best checkpoint"));
  EXPECT_THAT(error(""), HasSubstr("add path or job"));
  EXPECT_THAT(error("job: 'base' path: '/a'"), HasSubstr("remove one"));
  EXPECT_THAT(error("path: 'https://a/b'"), HasSubstr("or hf://OWNER/NAME"));
  EXPECT_THAT(error("path: '/a' rename { from: 'a' to: '*' }"),
              HasSubstr("has more *"));
  EXPECT_EQ(error("path: 'hf://a/b' rename { from: 'a' to: '' }"), "ok");
}

}  // namespace
}  // namespace vla::test
