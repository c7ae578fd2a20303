#include <fcntl.h>

#include <numeric>
#include <set>

#include "common/base/message_socket.h"
#include "common/base/process.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/progress.pb.h"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

TEST(TextTest, PrintableKeepsTextAndDisarmsTheRest) {
  EXPECT_EQ(Printable("Größe 机器人 \"a\\b\""), "Größe 机器人 \"a\\b\"");
  EXPECT_EQ(Printable("\x1b[2J\n"), "\\x1b[2J\\x0a");
  EXPECT_EQ(Printable("\xc2\x9b|\xff|\xe6\x9c"), "\\xc2\\x9b|\\xff|\\xe6\\x9c");
}

TEST(TextTest, FormatsAmounts) {
  EXPECT_EQ(FormatSeconds(0.84), "0.8s");
  EXPECT_EQ(FormatSeconds(59.7), "1m00s");
  EXPECT_EQ(FormatSeconds(7800), "2h10m");
  EXPECT_EQ(FormatBytes(143'200'000), "143 MB");
}

// A change here changes every run, and breaks the resume of older checkpoints.
TEST(RandomTest, StreamIsSplitMix64) {
  RandomStream random(1234567);
  EXPECT_EQ(random.Next(), 6457827717110365317U);
  EXPECT_EQ(random.Next(), 3203168211198807973U);
}

TEST(RandomTest, SeedsAndOrdersAreThoseOfEarlierReleases) {
  const uint64_t seed = DeriveSeed("order", {1, 2});
  EXPECT_EQ(seed, 8813901040792601046U);
  EXPECT_EQ(Permutation(1000, seed)[3], 435);
}

TEST(RandomTest, NormalHasUnitDeviation) {
  RandomStream random(1);
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < 100'000; ++i) {
    const double value = random.Normal();
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / 1e5, 0, 0.01);
  EXPECT_NEAR(squares / 1e5, 1, 0.02);
}

TEST(RandomTest, PermutationsAreWholeAndFair) {
  for (const int64_t size : {1, 2, 255, 256, 257, 5000}) {
    std::set<int64_t> seen;
    for (int64_t i = 0; i < size; ++i) seen.insert(Permutation(size, 3)[i]);
    EXPECT_EQ(std::ssize(seen), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
  std::array<int, 5> firsts = {};
  for (uint64_t seed = 0; seed < 5000; ++seed)
    ++firsts.at(Permutation(5, seed)[0]);
  for (const int count : firsts) EXPECT_NEAR(count, 1000, 120);
}

TEST(FilesTest, AtomicWriteReplacesAndLeavesNoDraft) {
  const TempDir dir;
  Must(WriteFileAtomically(dir / "file", "old"));
  Must(WriteFileAtomically(dir / "file", "new"));
  EXPECT_EQ(Contents(dir / "file"), "new");
  fs::create_directories(dir / "folder/full");
  EXPECT_THAT(ErrorOf(WriteFileAtomically(dir / "folder", "x")),
              HasSubstr("folder"));
  EXPECT_THAT(NamesIn(dir.path()), ElementsAre("file", "folder"));
}

TEST(FilesTest, SumsAreCrc32c) {
  const TempDir dir;
  FileWriter writer = Must(FileWriter::Create(dir / "file"));
  Must(writer.Append("1234"));
  Must(writer.Append("56789"));
  EXPECT_EQ(writer.crc32c(), 0xE3069283);
  EXPECT_EQ(Must(Must(FileReader::Open(dir / "file")).Crc32c()), 0xE3069283);
}

TEST(FilesTest, ReadingStopsAtTheLimit) {
  EXPECT_THAT(ErrorOf(ReadFile("/dev/zero", 1000)),
              HasSubstr("larger than the limit"));
}

TEST(ProcessTest, PassesArgumentsAsTheyAreAndNoDescriptors) {
  const Descriptor inheritable(fcntl(STDERR_FILENO, F_DUPFD, 50));
  EXPECT_EQ(Must(CaptureOutput({"printf", "%s", "$HOME; *"})).output,
            "$HOME; *");
  EXPECT_THAT(Must(CaptureOutput({"ls", "/proc/self/fd"})).output,
              Not(HasSubstr("50")));
  EXPECT_THAT(ErrorOf(CaptureOutput({"/no/such"})),
              HasSubstr("cannot start /no/such"));
}

TEST(MessageSocketTest, DeliversWhatADeadPeerSent) {
  using Wait = MessageSocket::Wait;
  auto [ours, theirs] = Must(MessageSocket::MakePair());
  v1::Step step;
  EXPECT_EQ(ours.Receive(step, Wait::kNo),
            MessageSocket::Received::kNothingYet);
  Must(ours.Send(step, Wait::kNo));  // Never read.
  Must(theirs.Send(Parse<v1::Step>("step: 7"), Wait::kNo));
  theirs = MessageSocket(Descriptor());
  EXPECT_EQ(ours.Receive(step, Wait::kNo), MessageSocket::Received::kMessage);
  EXPECT_EQ(step.step(), 7);
  EXPECT_EQ(ours.Receive(step, Wait::kNo), MessageSocket::Received::kClosed);
}

}  // namespace
}  // namespace vla::test
