#include "worker/models/pi0/inputs.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "worker/text/unicode.h"

namespace vla::pi0 {
namespace {

constexpr char kBeforeTask[] = "Task:";
constexpr char kBeforeState[] = ", State:";
constexpr char kAfterState[] = ";\nAction: ";

// One of 256 equal bins from -1 to 1. The last has no end, and below the first
// comes -1.
int BinOf(double value) {
  return static_cast<int>(
      std::fmax(-1, std::fmin(std::floor(value * 128) + 128, 255)));
}

// From [n, height, width, 3] in uint8.
at::Tensor FitIntoSquare(const at::Tensor& pictures, int64_t side) {
  // In doubles, as in LeRobot, so that its rounding loses a pixel here too.
  const double ratio =
      static_cast<double>(std::max(pictures.size(1), pictures.size(2))) /
      static_cast<double>(side);
  const auto fitted = [&](int64_t dim) {
    return std::max<int64_t>(
        1,
        static_cast<int64_t>(static_cast<double>(pictures.size(dim)) / ratio));
  };
  const int64_t height = fitted(1);
  const int64_t width = fitted(2);
  const at::Tensor square =
      pictures.new_zeros({pictures.size(0), 3, side, side}, at::kFloat);
  square.narrow(2, (side - height) / 2, height)
      .narrow(3, (side - width) / 2, width)
      .copy_(
          at::upsample_bilinear2d(pictures.permute({0, 3, 1, 2}).to(at::kFloat),
                                  {height, width}, /*align_corners=*/false));
  return square.div_(127.5).sub_(1);
}

}  // namespace

at::Tensor FitPictures(const Batch& batch, int64_t side) {
  std::vector<at::Tensor> cameras(batch.at(two_towers::kSeen).size(1));
  for (int64_t i = 0; i < std::ssize(cameras); ++i)
    cameras[i] = FitIntoSquare(batch.at(two_towers::UnfittedKey(i)), side);
  return at::stack(cameras, 1)
      .flatten(0, 1)
      .index_select(0, batch.at(two_towers::kPictureSlots));
}

std::string Pi0Prompt(std::string_view task) {
  return absl::StrCat(task, task.ends_with('\n') ? "" : "\n");
}

std::string Pi05Prompt(std::string_view task, const std::vector<float>& state) {
  const std::string valid = text::RepairUtf8(task);
  std::vector<int> bins(state.size());
  std::ranges::transform(state, bins.begin(), BinOf);
  return absl::StrCat(kBeforeTask, " ",
                      absl::StrReplaceAll(text::StripTrailingSpace(
                                              text::StripLeadingSpace(valid)),
                                          {{"_", " "}, {"\n", " "}}),
                      kBeforeState, " ", absl::StrJoin(bins, " "), kAfterState);
}

std::vector<std::string> Pi05Phrases() {
  return {kBeforeTask, kBeforeState, kAfterState};
}

}  // namespace vla::pi0
