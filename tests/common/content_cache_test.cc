#include "common/base/content_cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <chrono>
#include <csignal>
#include <future>
#include <set>

#include "common/base/process.h"
#include "tests/support/cache.h"

namespace vla::test {
namespace {

// An entry of ValueOf() takes one block, and a shard has room for ten.
constexpr int64_t kCacheBlock = 4096;
constexpr int64_t kCacheBytes = kCacheBlock * 10 * ContentCache::kShards;

class ContentCacheTest : public ::testing::Test {
 protected:
  std::unique_ptr<ContentCache> Open(int64_t bytes = kCacheBytes) const {
    return Must(ContentCache::Open(folder_, bytes));
  }

  // All are in the first shard.
  static ContentKey KeyOf(uint64_t number) { return {number, 0}; }
  static std::string ValueOf(uint64_t number) {
    std::string value = absl::StrCat(number);
    value.resize(4000, static_cast<char>(number));
    return value;
  }
  fs::path FileOf(uint64_t number) const {
    return folder_ / "shard-00" / KeyOf(number).Hex();
  }

  void Put(uint64_t first, uint64_t end) const {
    for (uint64_t i = first; i < end; ++i) cache_->Put(KeyOf(i), ValueOf(i));
  }
  bool Has(uint64_t number) const {
    std::string value(ValueOf(number).size(), '\0');
    if (!cache_->Get(ContentCache::Kind::kFrame, KeyOf(number), value))
      return false;
    EXPECT_EQ(value, ValueOf(number));
    return true;
  }
  void Age(uint64_t number, int minutes) const {
    fs::last_write_time(FileOf(number), fs::file_time_type::clock::now() -
                                            std::chrono::minutes(minutes));
  }
  // Then the next writer looks for room without the usual rest.
  void ForgetLedger() const { fs::remove(folder_ / "shard-00" / "ledger"); }

  TempDir dir_;
  fs::path folder_ = dir_ / "a" / "cache";
  std::unique_ptr<ContentCache> cache_ = Open();
};

TEST(ContentKeyTest, DependsOnThePartsTheirOrderAndTheirBounds) {
  const ContentKey none;
  const std::set keys = {none,
                         none.With(""),
                         none.With(0),
                         none.With("ab"),
                         none.With("a").With("b"),
                         none.With("b").With("a"),
                         none.With("ab").With(""),
                         none.With(1).With(2),
                         none.With(2).With(1)};
  EXPECT_EQ(keys.size(), 9);
  EXPECT_EQ(none.With("ab").With(3), none.With(std::string("ab")).With(3));
}

TEST_F(ContentCacheTest, GivesBackWhatAnotherPutAndCountsIt) {
  EXPECT_FALSE(Has(1));
  Open()->Put(KeyOf(1), ValueOf(1));
  EXPECT_TRUE(Has(1));
  std::string shorter(10, '\0');
  EXPECT_FALSE(cache_->Get(ContentCache::Kind::kEncoding, KeyOf(1), shorter));
  EXPECT_EQ(cache_->TakeSummary(), "cached 1/2 frames, 0/1 encodings");
  EXPECT_EQ(cache_->TakeSummary(), "");
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
}

TEST_F(ContentCacheTest, ADamagedEntryIsAMissAndIsMendedEvenWhenFull) {
  Put(0, 10);
  FlipByte(FileOf(0), 100);
  fs::resize_file(FileOf(1), 7);
  Write(FileOf(2), Contents(FileOf(3)));
  for (uint64_t i = 0; i < 3; ++i) EXPECT_FALSE(Has(i)) << i;
  Put(0, 3);
  for (uint64_t i = 0; i < 10; ++i) EXPECT_TRUE(Has(i)) << i;
}

TEST_F(ContentCacheTest, EvictsOnlyIdleEntriesAndTheOldestFirst) {
  Put(0, 12);
  EXPECT_EQ(CacheEntries(folder_).size(), 10);
  EXPECT_FALSE(Has(10));

  Age(3, 60);
  Age(4, 50);
  Age(5, 40);
  EXPECT_TRUE(Has(3));
  ForgetLedger();
  Put(10, 11);
  EXPECT_FALSE(Has(4));
  for (const uint64_t kept : {3, 5, 10}) EXPECT_TRUE(Has(kept)) << kept;
}

TEST_F(ContentCacheTest, KeepsItsBoundWithADamagedLedgerOrALowerLimit) {
  Put(0, 8);
  const fs::path stranger = Write(folder_ / "shard-00" / "notes", "mine");
  Write(folder_ / "shard-00" / "ledger", std::string(32, '\0'));
  Put(8, 20);
  EXPECT_EQ(CacheEntries(folder_).size(), 10);
  cache_ = Open(kCacheBytes / 2);
  EXPECT_EQ(CacheEntries(folder_).size(), 5);
  EXPECT_EQ(Contents(stranger), "mine");
  cache_->Put({1, 1}, std::string(6 * kCacheBlock, 'x'));
  EXPECT_EQ(CacheEntries(folder_).size(), 5);
}

TEST_F(ContentCacheTest, GoesOnAfterItsFilesAreDeleted) {
  Put(0, 10);
  for (const fs::path& entry : CacheEntries(folder_)) fs::remove(entry);
  Put(10, 11);
  EXPECT_TRUE(Has(10));
  fs::remove_all(folder_);
  Put(0, 1);
  EXPECT_TRUE(Has(0));
}

TEST_F(ContentCacheTest, AStoppedWriterHoldsNobodyUp) {
  Put(0, 1);
  Descriptor ledger = Must(OpenFile(folder_ / "shard-00" / "ledger", O_RDWR));
  ASSERT_EQ(flock(ledger.get(), LOCK_EX), 0);
  Put(1, 2);
  EXPECT_TRUE(Has(0));
  EXPECT_FALSE(Has(1));
  ledger.Reset();
  Put(1, 2);
  EXPECT_TRUE(Has(1));
}

TEST_F(ContentCacheTest, ThreadsShareItWithinItsBound) {
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (uint64_t i = 0; i < 200; ++i) {
        if (!Has(i % 13)) Put(i % 13, i % 13 + 1);
        if (i % 7 == 0) Put(i % 5, i % 5 + 1);
      }
    });
  }
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(CacheEntries(folder_).size(), 10);
}

TEST_F(ContentCacheTest, KilledWritersLeaveOnlyWholeEntriesAndOneDraft) {
  for (uint64_t round = 0; round < 12; ++round) {
    const pid_t writer = fork();
    ASSERT_GE(writer, 0);
    if (writer == 0) {
      alarm(60);
      while (true) Put(0, round + 1);
    }
    WaitUntil("it has written", [&] { return Has(std::min(round, 9UL)); });
    kill(writer, SIGKILL);
    EXPECT_TRUE(WaitForExit(writer).KilledBy(SIGKILL));
    for (uint64_t i = 0; i <= round; ++i) EXPECT_EQ(Has(i), i < 10) << i;
  }
  EXPECT_LE(NamesIn(folder_ / "shard-00").size(), 10 + 2);
}

TEST_F(ContentCacheTest, NamesAFolderThatItCannotUse) {
  const fs::path file = Write(dir_ / "file", "");
  for (const fs::path& folder : {file, file / "cache"}) {
    EXPECT_THAT(ErrorOf(ContentCache::Open(folder, kCacheBytes)),
                HasSubstr(file.string()));
  }
}

}  // namespace
}  // namespace vla::test
