// Our kernels in fp32 against LibTorch's in fp64, which the same operations use
// for that type. The build runs these again with AVX2 alone.
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>
#include <functional>
#include <vector>

#include "gtest/gtest.h"
#include "tests/support/engine.h"
#include "worker/kernels/operations.h"

namespace vla::kernels {
namespace {

using Operands = std::vector<at::Tensor>;
using Operation = std::function<at::Tensor(const Operands&)>;

// The result, and then the gradients of a fixed mixture of it.
Operands Differentiate(const Operation& operation, Operands operands,
                       at::ScalarType type) {
  for (at::Tensor& x : operands) x = x.to(type).detach().requires_grad_();
  at::manual_seed(7);
  const at::Tensor result = operation(operands);
  const at::Tensor mixture =
      at::arange(result.numel(), at::kDouble).square().sin().to(type);
  Operands all =
      torch::autograd::grad({result}, operands, {mixture.view(result.sizes())});
  all.insert(all.begin(), result.detach());
  return all;
}

void ExpectNear(const Operands& ours, const Operands& exact) {
  for (size_t i = 0; i < ours.size(); ++i) {
    ASSERT_EQ(ours[i].sizes(), exact[i].sizes());
    EXPECT_LT(test::RelativeError(ours[i], exact[i]), 1e-5) << "tensor " << i;
  }
}

void ExpectAgreement(const Operation& operation, const Operands& operands) {
  ExpectNear(Differentiate(operation, operands, at::kFloat),
             Differentiate(operation, operands, at::kDouble));
}

// By the number of threads, which decides how the work is cut.
class KernelsTest : public ::testing::TestWithParam<int> {
 protected:
  KernelsTest() {
    at::set_num_threads(GetParam());
    at::manual_seed(1);
  }
  ~KernelsTest() override { at::set_num_threads(threads_before_); }

 private:
  int threads_before_ = at::get_num_threads();
};

TEST_P(KernelsTest, LinearAgrees) {
  for (const auto& sizes : {std::array<int, 3>{4, 1, 1},
                            {7, 3, 17},
                            {53, 40, 65},
                            {101, 799, 333},
                            {420, 64, 128},
                            {5, 385, 700}}) {
    const int64_t rows = sizes[0];
    const int64_t inputs = sizes[1];
    const int64_t outputs = sizes[2];
    SCOPED_TRACE(absl::StrCat(rows, " x ", inputs, " x ", outputs));
    ExpectAgreement([](const Operands& x) { return Linear(x[0], x[1], x[2]); },
                    {at::randn({1, rows, inputs}), at::randn({outputs, inputs}),
                     at::randn({outputs})});
    ExpectAgreement(
        [&](const Operands& x) {
          return Linear(x[0].narrow(1, 1, inputs),
                        x[1].t().narrow(0, 2, outputs));
        },
        {at::randn({rows, inputs + 3}), at::randn({inputs, outputs + 2})});
  }
}

TEST_P(KernelsTest, ConvolutionsAgree) {
  struct Case {
    int64_t images, height, width, inputs, outputs, kernel, stride, dilation;
  };
  for (const Case& c : {Case{2, 3, 4, 128, 192, 3, 1, 1},
                        {3, 21, 26, 64, 64, 3, 1, 1},
                        {1, 1, 9, 64, 128, 3, 1, 1},
                        {1, 8, 7, 128, 64, 3, 1, 1},
                        {2, 41, 46, 3, 64, 7, 2, 1},
                        {3, 9, 8, 20, 37, 3, 2, 1},
                        {2, 7, 6, 64, 32, 1, 2, 1},
                        {2, 5, 7, 16, 48, 3, 1, 2},
                        {2, 1, 1, 64, 64, 3, 1, 1}}) {
    SCOPED_TRACE(absl::StrCat(c.height, " x ", c.width, " x ", c.inputs));
    const at::Tensor x = at::randn({c.images, c.inputs, c.height, c.width});
    const at::Tensor weight =
        at::randn({c.outputs, c.inputs, c.kernel, c.kernel});
    const ConvolutionOptions plain = {c.stride, c.dilation};
    ExpectAgreement(
        [&](const Operands& in) {
          ConvolutionOptions options = plain;
          options.shift = in[2];
          return Convolve(in[0], in[1], options);
        },
        {x, weight, at::randn({c.outputs})});

    const at::Tensor norm = at::randn({2, c.outputs});
    // So that rounding moves no sum across ReLU's corner.
    const at::Tensor sums = Convolve(x, weight, plain);
    const at::Tensor residual =
        (at::randn_like(sums).sign() + sums.sign() / 2) * sums.std() -
        sums * norm[0].view({-1, 1, 1}) - norm[1].view({-1, 1, 1});
    ExpectAgreement(
        [&](const Operands& in) {
          const at::Tensor own = norm.to(in[0].scalar_type());
          return Convolve(in[0], in[1],
                          {c.stride, c.dilation, 1, own[0], own[1], in[2],
                           /*relu=*/true});
        },
        {x, weight, residual});
  }
}

TEST_P(KernelsTest, AttentionAgrees) {
  for (const auto& sizes :
       {std::array<int, 3>{5, 6, 1}, {67, 32, 3}, {203, 72, 2}}) {
    const int64_t tokens = sizes[0];
    const int64_t size = sizes[1];
    const int64_t group = sizes[2];
    const auto heads = [&](int64_t count) {
      return at::randn({2, tokens, count, size}).transpose(1, 2);
    };
    // A band, with a query that sees nothing.
    const at::Tensor band =
        at::rand({2, tokens, tokens}).triu(-9).tril(3) > 0.3;
    band[1][2].zero_();
    const at::Tensor none = at::zeros_like(band);
    none[0].fill_(true);
    for (const AttentionOptions& options :
         {AttentionOptions{},
          {.causal = true, .scale = 0.7},
          {.visible = band},
          {.visible = none},
          {.visible = band.narrow(0, 0, 1).transpose(1, 2)},
          {.visible = at::rand({2, 1, tokens}) > 0.3}}) {
      SCOPED_TRACE(tokens);
      ExpectAgreement(
          [&](const Operands& x) { return Attend(x[0], x[1], x[2], options); },
          {heads(2 * group), heads(2), heads(2)});
    }
  }
}

TEST_P(KernelsTest, AttentionDropsTheSameWeightsBothWays) {
  constexpr int64_t kKeys = 40;
  const auto attend = [](const Operands& x) {
    return Attend(x[0], x[1], x[2], {.dropout = 0.25});
  };
  const Operands operands = {at::randn({2, 1, 130, kKeys}),
                             at::randn({2, 1, kKeys, kKeys}),
                             at::randn({2, 1, kKeys, kKeys})};
  // With these values, the output is the weights.
  const at::Tensor kept = Differentiate(attend,
                                        {operands[0], operands[1],
                                         at::eye(kKeys).repeat({2, 1, 1, 1})},
                                        at::kFloat)[0] > 0;
  EXPECT_NEAR(kept.to(at::kDouble).mean().item<double>(), 0.75, 0.02);
  const auto by_hand = [&](const Operands& x) {
    const at::Tensor scores = x[0].matmul(x[1].mT()) / std::sqrt(kKeys);
    return (scores.softmax(3).squeeze(1) * kept / 0.75).matmul(x[2].squeeze(1));
  };
  ExpectNear(Differentiate(attend, operands, at::kFloat),
             Differentiate(by_hand, operands, at::kDouble));
}

TEST_P(KernelsTest, DropoutIsFairIndependentAndSeeded) {
  const at::Tensor ones = at::ones({1000, 1001}).requires_grad_();
  at::manual_seed(3);
  const at::Tensor first = Dropout(ones, 0.1, /*training=*/true);
  const at::Tensor second = Dropout(ones, 0.1, /*training=*/true);
  at::manual_seed(3);
  EXPECT_TRUE(Dropout(ones, 0.1, /*training=*/true).equal(first));
  EXPECT_TRUE(Dropout(ones, 0.1, /*training=*/false).equal(ones));
  EXPECT_TRUE(torch::autograd::grad({first.sum()}, {ones})[0].equal(first));
  EXPECT_FLOAT_EQ(first.max().item<float>(), 1 / 0.9);

  // Each bound is five deviations.
  const at::Tensor dropped = (first == 0).to(at::kDouble);
  EXPECT_NEAR(dropped.mean().item<double>(), 0.1, 0.0015);
  for (const at::Tensor& other :
       {dropped.roll(1, 0), dropped.roll(1, 1), dropped.roll(16, 1),
        (second == 0).to(at::kDouble)})
    EXPECT_NEAR((dropped * other).mean().item<double>(), 0.01, 0.0006);
  for (const int dimension : {0, 1})
    EXPECT_NEAR(dropped.sum(dimension).var().item<double>(), 90, 20);
}

TEST_P(KernelsTest, RowwiseOperationsAgree) {
  for (const int64_t width : {3, 64, 1001}) {
    const at::Tensor x = at::randn({130, width}) * 30;
    ExpectAgreement(
        [](const Operands& in) { return RmsNorm(in[0], in[1], 0.5); },
        {x, at::randn({width})});
    ExpectAgreement([](const Operands& in) { return SiluGate(in[0], in[1]); },
                    {x, at::randn_like(x)});
    const at::Tensor ids = at::randint(width, {130}, at::kLong);
    ExpectAgreement(
        [&](const Operands& in) { return LogProbabilities(in[0], ids); }, {x});
  }
}

// Or a run that has diverged would go on.
TEST_P(KernelsTest, WhatIsNotANumberStaysSo) {
  const at::Tensor x = at::randn({1, 64, 8, 8});
  x[0][5][3][3] = std::nan("");
  for (const at::Tensor& result :
       {Convolve(x, at::randn({64, 64, 3, 3}), {.relu = true}),
        Attend(x, at::ones_like(x), at::ones_like(x)),
        SiluGate(x, at::ones_like(x)),
        LogProbabilities(x.view({64, 64}), at::zeros({64}, at::kLong))})
    EXPECT_TRUE(result.isnan().any().item<bool>());
}

INSTANTIATE_TEST_SUITE_P(Threads, KernelsTest, ::testing::Values(1, 3),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace vla::kernels
