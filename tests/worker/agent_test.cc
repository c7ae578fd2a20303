#include <future>

#include "tests/support/testing.h"
#include "worker/agent/janitor.h"
#include "worker/agent/log_splitter.h"
#include "worker/agent/slots.h"

namespace vla::test {
namespace {

constexpr char kListing[] =
    "0, GPU-aaaa-1, NVIDIA H100 80GB HBM3\n1, GPU-bbbb-2, NVIDIA A100\n2, "
    "GPU-cccc-3, A, B\n";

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

TEST(LogSplitterTest, CountsWhatAFloodLoses) {
  LogSplitter splitter;
  std::string flood;
  for (int i = 0; i < LogSplitter::kBurstLines + 7; ++i) flood += "x\n";
  EXPECT_EQ(splitter.Add(flood, absl::UnixEpoch()).size(),
            LogSplitter::kBurstLines);
  EXPECT_THAT(splitter.Add("calm\n", absl::UnixEpoch() + absl::Seconds(1)),
              ElementsAre(HasSubstr("dropped 7 lines"), "calm"));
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
  for (const char* path : {"j", "j/", "j/.", "j/..", "j/step-2/file"}) {
    EXPECT_THAT(remove(dir / path), HasSubstr("will not remove")) << path;
  }
  EXPECT_THAT(NamesIn(dir / "j"), ElementsAre("step-2"));
}

}  // namespace
}  // namespace vla::test
