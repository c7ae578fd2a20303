#include "worker/eval/illustrations.h"

#include <algorithm>

#include "common/base/text.h"
#include "worker/draw/canvas.h"

namespace vla {

absl::Status WriteIllustrations(const std::string& title,
                                const std::vector<Illustration>& columns,
                                const std::vector<std::string>& captions,
                                const fs::path& path) {
  constexpr double kSide = 224;
  constexpr double kGap = 12;
  constexpr double kLine = 22;
  constexpr Color kInk = {0.15, 0.15, 0.15};
  const auto left = [](size_t column) {
    return kGap + static_cast<double>(column) * (kSide + kGap);
  };
  const auto top = [](size_t row) {
    return 3 * kLine + static_cast<double>(row) * (kSide + kLine + kGap);
  };
  Canvas canvas(static_cast<int>(top(captions.size()) - kLine),
                static_cast<int>(left(std::max<size_t>(columns.size(), 3))),
                {1, 1, 1});
  canvas.DrawText(Printable(title), {kGap, kLine - 4}, kInk);
  for (size_t row = 0; row < captions.size(); ++row)
    canvas.DrawText(Printable(captions[row]), {kGap, top(row) - 6}, kInk);
  for (size_t column = 0; column < columns.size(); ++column) {
    canvas.DrawText(Printable(columns[column].title),
                    {left(column), 2 * kLine - 4}, kInk);
    const at::Tensor pictures = columns[column].pictures.contiguous();
    const auto height = static_cast<double>(pictures.size(1));
    const auto width = static_cast<double>(pictures.size(2));
    const double scale = kSide / std::max(height, width);
    for (size_t row = 0; const at::Tensor& picture : pictures.unbind()) {
      canvas.DrawPicture({picture.const_data_ptr<uint8_t>(), picture.nbytes()},
                         static_cast<int>(width), {left(column), top(row++)},
                         {scale * width, scale * height});
    }
  }
  return canvas.WritePng(path);
}

}  // namespace vla
