#include "worker/text/dct.h"

#include <cmath>
#include <numbers>

namespace vla::text {
namespace {

// Chunks are short, so the plain product with the basis is fast enough.
std::vector<double> Transform(std::span<const double> values, int64_t width,
                              bool inverse) {
  const int64_t rows = std::ssize(values) / width;
  const auto count = static_cast<double>(rows);
  // One period, which holds every angle of the basis.
  std::vector<double> wave(4 * rows);
  for (int64_t i = 0; i < 4 * rows; ++i) {
    wave[i] = std::sqrt(2 / count) *
              std::cos(std::numbers::pi * static_cast<double>(i) / (2 * count));
  }
  const double level = std::sqrt(1 / count);
  std::vector<double> result(values.size());
  for (int64_t to = 0; to < rows; ++to) {
    for (int64_t from = 0; from < rows; ++from) {
      const int64_t frequency = inverse ? from : to;
      const int64_t step = inverse ? to : from;
      const double weight = frequency == 0
                                ? level
                                : wave[frequency * (2 * step + 1) % (4 * rows)];
      for (int64_t i = 0; i < width; ++i) {
        result[to * width + i] += weight * values[from * width + i];
      }
    }
  }
  return result;
}

}  // namespace

std::vector<double> Dct(std::span<const double> values, int64_t width) {
  return Transform(values, width, /*inverse=*/false);
}

std::vector<double> InverseDct(std::span<const double> values, int64_t width) {
  return Transform(values, width, /*inverse=*/true);
}

}  // namespace vla::text
