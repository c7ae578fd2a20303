// What keeps a GPU busy, checked for every family on whichever device there is.
#include "worker/train/device.h"

#include <ATen/SDPBackend.h>
#include <ATen/autocast_mode.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "tests/support/engine.h"
#include "tests/support/operations.h"
#include "worker/train/learner.h"

namespace vla::test {
namespace {

// Whether, on a GPU, the host would stand still until the device had caught up.
bool WaitsForDevice(const Operation& operation) {
  // The size of their result, or the result, depends on a tensor's values.
  constexpr std::array kAlways = std::to_array<std::string_view>(
      {"aten::nonzero", "aten::masked_select", "aten::bincount",
       "aten::_unique2", "aten::unique_consecutive"});
  // The CPU's kernels use these where a GPU's do not.
  constexpr std::array kIfOurs = std::to_array<std::string_view>(
      {"aten::item", "aten::is_nonzero", "aten::equal", "aten::allclose",
       "aten::one_hot"});
  const auto& arguments = operation.arguments;
  if (std::ranges::count(kAlways, operation.name) > 0) return true;
  if (operation.name == "aten::copy_") {
    return arguments[0].toTensor().device() !=
               arguments[1].toTensor().device() &&
           !arguments[2].toBool();
  }
  if (operation.name == "aten::_local_scalar_dense")
    return arguments[0].toTensor().is_cuda();
  if (operation.nested) return false;
  // `non_blocking` is the third from the end in every overload.
  if (NamesADevice(operation)) return !arguments[arguments.size() - 3].toBool();
  if (operation.name == "aten::repeat_interleave")
    return arguments[1].isTensor() && arguments.back().isNone();
  return std::ranges::count(kIfOurs, operation.name) > 0;
}

// What keeps CUDA's memory-efficient kernel from a call of
// scaled_dot_product_attention, other than the size of a head. Empty if
// nothing.
std::string ObstacleToFusion(c10::ArrayRef<const c10::IValue> arguments) {
  const at::Tensor& queries = arguments[0].toTensor();
  const at::Tensor& keys = arguments[1].toTensor();
  for (const c10::IValue& argument : arguments.slice(0, 3)) {
    const at::Tensor& x = argument.toTensor();
    if (x.dim() != 4 || x.size(2) == 0) return "not [n, heads, tokens, size]";
    if (x.size(0) != queries.size(0) || x.size(1) != queries.size(1))
      return "broadcast or grouped heads";
    if (x.stride(3) != 1) return "a head with gaps";
    if (x.scalar_type() != queries.scalar_type() ||
        x.scalar_type() == at::kDouble)
      return "mixed or double types";
    // Then the rows are aligned whenever the size of a head is.
    for (const int dim : {0, 1, 2}) {
      if ((x.size(dim) > 1 && x.stride(dim) % x.size(3) != 0) ||
          x.storage_offset() % x.size(3) != 0)
        return "rows that are not aligned";
    }
  }
  if (arguments[3].isNone()) return "";
  // LibTorch turns such a mask into an aligned bias of the queries' type.
  const at::Tensor& mask = arguments[3].toTensor();
  if (mask.scalar_type() != at::kBool) return "a mask that is not boolean";
  if (mask.dim() != 4 || mask.size(3) != keys.size(2) ||
      !at::is_expandable_to(mask.sizes(), {queries.size(0), queries.size(1),
                                           queries.size(2), keys.size(2)}))
    return "a mask of another shape";
  return mask.stride(3) == 1 ? "" : "a mask with gaps";
}

// The heads are first widened to a multiple of 8, as all released models' are.
at::SDPBackend KernelChosen(c10::ArrayRef<const c10::IValue> arguments) {
  const auto head = [&](int i) {
    const at::Tensor& x = arguments[i].toTensor();
    return x.size(3) % 8 == 0 ? x : at::pad(x, {0, 8 - x.size(3) % 8});
  };
  return static_cast<at::SDPBackend>(at::_fused_sdp_choice(
      head(0), head(1), head(2), arguments[3].toOptional<at::Tensor>(),
      arguments[4].toDouble(), arguments[5].toBool()));
}

class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    *job_.mutable_model() =
        Parse<v1::ModelSettings>(TinyModels().at(GetParam()));
    const SyntheticData data(job_, /*with_camera=*/true);
    model_ = Must(NewModel(job_, data));
    batch_ = {model_->Prepare(data.Read(std::vector<int64_t>{1, 3}),
                              std::vector<uint64_t>{1, 2}),
              0, 2};
  }

  // Of one update, up to where its results are asked for.
  void Watch(const std::string& train,
             const std::function<void(const Operation&)>& visit) {
    const auto learner =
        Must(Learner::Create(Parse(train, job_.train()), *model_, alone_));
    model_->Initialize(0);
    WatchOperations([&] { learner->Update({batch_}, 1, {}); }, visit);
  }

  const Collective alone_{TestDevice()};
  v1::Job job_ = TinyJob();
  std::unique_ptr<Model> model_;
  MicroBatch batch_;
};

TEST_P(DeviceTest, AnUpdateNeverWaitsForTheDevice) {
  std::set<std::string> waits;
  for (const char* train :
       {"ema {}", "precision: BF16 sharding: FULL recompute_every: 1"}) {
    Watch(train, [&](const Operation& operation) {
      if (WaitsForDevice(operation)) waits.insert(Describe(operation));
    });
  }
  EXPECT_THAT(waits, IsEmpty());
}

TEST_P(DeviceTest, PicturesTravelAsBytes) {
  int64_t bytes = 0;
  int64_t others = 0;
  for (const auto& [name, tensor] : batch_.batch) {
    // ForeAct's noise is as large as its latents.
    if (absl::StrContains(name, "noise")) continue;
    int64_t& most = tensor.scalar_type() == at::kByte ? bytes : others;
    most = std::max(most, tensor.numel());
  }
  if (job_.model().has_lm()) {
    EXPECT_EQ(bytes, 0);
  } else {
    EXPECT_GT(bytes, others);
  }
}

TEST_P(DeviceTest, NoAttentionFallsToTheQuadraticKernel) {
  std::set<std::string> faults;
  int calls = 0;
  // In bf16 a CPU too calls LibTorch's attention, and not that of the kernels.
  for (const char* train : {"precision: FP32", "precision: BF16"}) {
    Watch(train, [&](const Operation& operation) {
      if (operation.name == "aten::_scaled_dot_product_attention_math" &&
          TestDevice().is_cpu())
        faults.insert(Describe(operation));
      // Autocast makes the call again, with the types that the kernel gets.
      if (operation.name != "aten::scaled_dot_product_attention" ||
          at::autocast::is_autocast_enabled(TestDevice().type()))
        return;
      ++calls;
      std::string fault = ObstacleToFusion(operation.arguments);
      if (fault.empty() && TestDevice().is_cuda() &&
          KernelChosen(operation.arguments) == at::SDPBackend::math)
        fault = "LibTorch's choice";
      if (!fault.empty()) faults.insert(fault + ": " + Describe(operation));
    });
  }
  EXPECT_THAT(faults, IsEmpty());
  // The autoencoder's attention is linear.
  EXPECT_EQ(calls == 0, GetParam() == "foreact_autoencoder");
}

std::vector<std::string> NamesOfTinyModels() {
  const auto names = std::views::keys(TinyModels());
  return {names.begin(), names.end()};
}

INSTANTIATE_TEST_SUITE_P(All, DeviceTest,
                         ::testing::ValuesIn(NamesOfTinyModels()),
                         [](const auto& tested) { return tested.param; });

TEST(DeviceChecksTest, NoticeWaitsAndBadMasks) {
  const at::Tensor x = at::ones({1, 2, 4, 8}, TestDevice());
  const auto waits = [](const std::function<void()>& body) {
    bool found = false;
    WatchOperations(body, [&](const Operation& operation) {
      found |= WaitsForDevice(operation);
    });
    return found;
  };
  EXPECT_TRUE(waits([&] { x.sum().item<float>(); }));
  EXPECT_TRUE(waits([&] { x.cpu(); }));
  EXPECT_TRUE(waits([&] { x.index({x > 0}); }));
  EXPECT_FALSE(waits([&] { (x * 2).to(at::kDouble); }));

  const at::Tensor mask = at::ones({1, 1, 4, 4}, x.options().dtype(at::kBool));
  const auto obstacle = [&](const at::Tensor& keys, const at::Tensor& visible) {
    const std::array<const c10::IValue, 4> arguments = {x, keys, keys, visible};
    return ObstacleToFusion(
        c10::ArrayRef<const c10::IValue>(arguments.data(), arguments.size()));
  };
  EXPECT_EQ(obstacle(x, mask), "");
  EXPECT_THAT(obstacle(x, mask.mT()), HasSubstr("gaps"));
  EXPECT_THAT(obstacle(x, mask[0]), HasSubstr("shape"));
  EXPECT_THAT(obstacle(x.narrow(1, 0, 1), mask), HasSubstr("grouped"));
}

TEST(UploaderTest, EveryUploadArrivesBeforeItIsRead) {
  const Uploader uploader(TestDevice());
  const at::Tensor total = at::zeros({512, 256}, TestDevice());
  for (int i = 1; i <= 20; ++i) {
    const at::Tensor with_gaps =
        at::full({512, 512}, i, at::kFloat).slice(1, 0, 256);
    total.add_(uploader.Upload({{"x", with_gaps}}).at("x"));
  }
  EXPECT_TRUE((total == 210).all().item<bool>());
}

}  // namespace
}  // namespace vla::test
