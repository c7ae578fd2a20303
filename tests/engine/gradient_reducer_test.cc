#include "worker/train/gradient_reducer.h"

#include "tests/support/engine.h"

namespace vla::test {
namespace {

// Each parameter fills a bucket.
class ThreeBuckets : public nn::Module {
 public:
  at::Tensor first = AddParameter("first", {7'000'000}, nn::Constant(0));
  at::Tensor second = AddParameter("second", {7'000'000}, nn::Constant(0));
  at::Tensor third = AddParameter("third", {300'000}, nn::Constant(0));
};

TEST(GradientReducerTest, SumsWhateverEachPassTouched) {
  const int size = HasRoomFor(2) ? 2 : 1;
  OnRanks(size, [&](const Collective& ranks) {
    ThreeBuckets model;
    model.Allocate(ranks.device());
    const FlatParameters flat = Must(FlatParameters::Adopt(model, {}));
    GradientReducer reducer(flat, ranks);
    const auto sums = [&] {
      std::map<std::string, double> means;
      for (const auto& entry : flat.entries()) {
        means[entry.name] = FlatParameters::View(reducer.gradients(), entry)
                                .mean(at::kDouble)
                                .item<double>();
      }
      return std::vector{means["first"], means["second"], means["third"]};
    };

    reducer.BeginUpdate();
    (model.first.sum() + model.third.sum()).backward();
    reducer.BeginLastPass();
    // The ranks' last passes complete different buckets.
    (2 * (ranks.rank() == 0 ? model.third : model.second).sum()).backward();
    reducer.Finish();
    EXPECT_THAT(sums(), ElementsAre(size, 2 * (size - 1), size + 2));

    reducer.BeginUpdate();
    reducer.BeginLastPass();
    if (ranks.rank() == 0) (model.second.sum() + model.second.sum()).backward();
    reducer.Finish();
    EXPECT_THAT(sums(), ElementsAre(0, 2, 0));
  });
}

}  // namespace
}  // namespace vla::test
