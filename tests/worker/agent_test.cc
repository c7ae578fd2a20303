#include <future>

#include "common/job/janitor.h"
#include "tests/support/testing.h"
#include "worker/agent/log_splitter.h"
#include "worker/agent/slots.h"
#include "worker/agent/stall_watch.h"

namespace vla::test {
namespace {

constexpr char kListing[] =
    "0, GPU-aaaa-1, 81559, NVIDIA H100 80GB HBM3\n1, GPU-bbbb-2, 40960, NVIDIA "
    "A100\n2, GPU-cccc-3, [N/A], A, B\n";

std::vector<std::string> Visible(std::optional<std::string_view> variable) {
  std::vector<std::string> names;
  for (const v1::Slot& gpu : ParseGpus(kListing, variable))
    names.push_back(gpu.gpu_name());
  return names;
}

TEST(SlotsTest, HonoursCudaVisibleDevices) {
  EXPECT_THAT(Visible(std::nullopt),
              ElementsAre("NVIDIA H100 80GB HBM3", "NVIDIA A100", "A, B"));
  EXPECT_THAT(Visible("2, GPU-bb"), ElementsAre("A, B", "NVIDIA A100"));
  EXPECT_THAT(Visible("1,-1,0"), ElementsAre("NVIDIA A100"));
  EXPECT_THAT(Visible(""), IsEmpty());
  EXPECT_THAT(
      ParseGpus("NVIDIA-SMI has failed, because, of the driver", std::nullopt),
      IsEmpty());
}

TEST(SlotsTest, OneForEachGpuOrElseTwo) {
  const std::vector<v1::Slot> gpus = ParseGpus(kListing, std::nullopt);
  const std::vector<v1::Slot> slots = Must(MakeSlots(gpus, 16, 0));
  ASSERT_EQ(slots.size(), 3);
  EXPECT_EQ(slots[2].gpu_uuid(), "GPU-cccc-3");
  EXPECT_EQ(slots[2].cores(), 5);
  EXPECT_EQ(slots[1].gpu_memory_bytes(), int64_t{40} << 30);
  EXPECT_THAT(ErrorOf(MakeSlots(gpus, 16, 4)), HasSubstr("3 GPUs"));
  EXPECT_EQ(Must(MakeSlots({}, 1, 0)).size(), 2);
  EXPECT_EQ(Must(MakeSlots({}, 2, 5)).at(4).cores(), 1);
}

TEST(LogSplitterTest, CutsLinesWhereverTheyArrive) {
  LogSplitter splitter;
  const absl::Time now = absl::UnixEpoch();
  EXPECT_THAT(splitter.Add("one\r\ntw", now), ElementsAre("one"));
  EXPECT_THAT(
      splitter.Add("o\x1b\n" + std::string(LogSplitter::kMaxLineBytes + 1, 'x'),
                   now),
      ElementsAre("two\\x1b", std::string(LogSplitter::kMaxLineBytes, 'x')));
  EXPECT_THAT(splitter.Finish(now), ElementsAre("x"));
}

TEST(LogSplitterTest, CountsWhatAFloodLosesAndKeepsItsEnd) {
  LogSplitter splitter;
  std::string flood;
  for (int i = 0; i < LogSplitter::kBurstLines + LogSplitter::kWaitingLines + 7;
       ++i)
    flood += "x\n";
  const absl::Time start = absl::UnixEpoch();
  EXPECT_EQ(splitter.Add(flood, start).size(), LogSplitter::kBurstLines);
  const absl::Time later = start + absl::Seconds(1);
  const std::vector<std::string> lines = splitter.Add("Error\n", later);
  ASSERT_EQ(lines.size(), 1 + LogSplitter::kLinesPerSecond);
  EXPECT_THAT(lines[0], HasSubstr("dropped 7 lines"));
  EXPECT_EQ(splitter.Finish(later).back(), "Error");
}

TEST(JanitorTest, DeletesOnlyInsideAJobsFolder) {
  const TempDir dir;
  const auto remove = [&](const fs::path& path) {
    std::promise<std::string> error;
    Janitor janitor(
        [&](const auto& deleted) { error.set_value(deleted.error()); });
    janitor.Follow(Parse<v1::WorkerOrders>(
        absl::StrCat("deletions { job_id: 'j' path: '", path.string(), "' }")));
    return error.get_future().get();
  };
  Write(dir / "j/step-1/file", "");
  Write(dir / "j/step-2/file", "");
  EXPECT_EQ(remove(dir / "j/step-1"), "");
  for (const char* path : {"k", "j/", "j/.", "j/..", "j/step-2/file"}) {
    EXPECT_THAT(remove(dir / path), HasSubstr("will not remove")) << path;
  }
  EXPECT_THAT(NamesIn(dir / "j"), ElementsAre("step-2"));
  EXPECT_EQ(remove(dir / "j"), "");
  EXPECT_THAT(NamesIn(dir.path()), IsEmpty());
}

// When and why a rank that keeps sending `pulse`, or sends it once, is given
// up.
std::string Verdict(int rank, const std::string& pulse, bool keeps_sending) {
  StallWatch watch(Parse<v1::RankOrders>(absl::StrCat("rank: ", rank)));
  watch.Hear(Parse<v1::Pulse>(pulse));
  for (int seconds = 1; seconds < 5000; ++seconds) {
    if (keeps_sending) watch.Hear(Parse<v1::Pulse>(pulse));
    if (const auto failure = watch.Pass(1))
      return absl::StrCat(seconds, " ", failure->message());
  }
  return "never";
}

TEST(StallWatchTest, BlamesTheRankThatIsStuckAndNotThoseThatWait) {
  const std::string waiting =
      "step_seconds: 0.5 activity: ACTIVITY_COMPUTING waiting_for_peers: true";
  EXPECT_THAT(Verdict(1, waiting, false),
              HasSubstr("11 hung: it gave no sign of life"));
  EXPECT_THAT(Verdict(1, "step_seconds: 0.5 activity: ACTIVITY_READING", true),
              HasSubstr("11 hung: it was waiting for its data"));
  EXPECT_THAT(Verdict(1, "step_seconds: 30 activity: ACTIVITY_COMPUTING", true),
              HasSubstr("301 hung"));
  EXPECT_THAT(Verdict(0, "step_seconds: 0.5 activity: ACTIVITY_SAVING", true),
              HasSubstr("901 hung: it was saving"));
  EXPECT_THAT(Verdict(0, "", true), HasSubstr("901 hung: it was starting"));
  EXPECT_EQ(Verdict(1, waiting, true), "never");
  EXPECT_THAT(Verdict(0, waiting, true),
              HasSubstr("31 waited 30s for the other ranks"));
}

TEST(StallWatchTest, ASuspendedMachineIsNoHang) {
  StallWatch watch({});
  watch.Hear({});
  EXPECT_FALSE(watch.Pass(3600));
}

}  // namespace
}  // namespace vla::test
