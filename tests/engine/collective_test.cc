#include <future>

#include "tests/support/engine.h"

namespace vla::test {
namespace {

TEST(CollectiveTest, SumsCopiesAndCompares) {
  const int size = HasRoomFor(3) ? 3 : 1;
  OnRanks(size, [&](const Collective& ranks) {
    const at::Tensor own = at::full({1000}, ranks.rank() + 1.0, ranks.device());
    const at::Tensor sum = own.clone();
    ranks.StartSum(sum)();
    EXPECT_TRUE(sum.equal(at::full_like(sum, size * (size + 1) / 2)));
    ranks.CopyFromFirstRank(own);
    EXPECT_TRUE(own.equal(at::ones_like(own)));
    EXPECT_TRUE(ranks.AllAgree(42));
    EXPECT_EQ(ranks.AllAgree(ranks.rank() / 2), size == 1);
  });
}

TEST(CollectiveTest, APeerThatLeavesIsReportedAsSuch) {
  Rendezvous host = Must(Rendezvous::Open());
  auto leaver = std::async(std::launch::async, [address = host.address] {
    Must(Collective::Join({1, 2, at::kCPU, {address, {}}})).Barrier();
  });
  const Collective ranks =
      Must(Collective::Join({0, 2, at::kCPU, std::move(host)}));
  ranks.Barrier();
  leaver.get();
  EXPECT_THROW(ranks.Barrier(), PeerLost);
}

}  // namespace
}  // namespace vla::test
