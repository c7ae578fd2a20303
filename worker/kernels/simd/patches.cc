#include "worker/kernels/simd/convolutions.h"
#include "worker/kernels/simd/products.h"

namespace vla::kernels::VLA_ISA::patches {
namespace {

constexpr int64_t kPixelsAtATime = 384;

// The first input row or column that an output's patch covers.
int64_t Corner(const Convolution& shape, int64_t output) {
  return output * shape.stride - shape.kernel / 2 * shape.dilation;
}

void GatherRow(const Convolution& shape, const float* row, int64_t left,
               float* to) {
  const int64_t size = shape.kernel * shape.inputs;
  if (shape.dilation == 1 && left >= 0 && left + shape.kernel <= shape.width) {
    std::copy_n(row + left * shape.inputs, size, to);
    return;
  }
  std::fill_n(to, size, 0);
  for (int64_t j = 0; j < shape.kernel; ++j) {
    const int64_t x = left + j * shape.dilation;
    if (x >= 0 && x < shape.width)
      std::copy_n(row + x * shape.inputs, shape.inputs, to + j * shape.inputs);
  }
}

// [pixels, taps].
void Gather(const Convolution& shape, const float* input, Range pixels,
            float* to) {
  const int64_t height = shape.OutputHeight();
  const int64_t width = shape.OutputWidth();
  const int64_t size = shape.kernel * shape.inputs;
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const int64_t image = pixel / width / height;
    const int64_t top = Corner(shape, pixel / width % height);
    const int64_t left = Corner(shape, pixel % width);
    for (int64_t i = 0; i < shape.kernel; ++i, to += size) {
      const int64_t y = top + i * shape.dilation;
      if (y < 0 || y >= shape.height) {
        std::fill_n(to, size, 0);
        continue;
      }
      GatherRow(shape,
                input + (image * shape.height + y) * shape.width * shape.inputs,
                left, to);
    }
  }
}

// Calls `use` with each run of pixels in the share, and their patches.
template <typename Use>
void ForPatches(const Convolution& shape, const float* input, Range share,
                Use use) {
  const Scratch gathered(std::min(kPixelsAtATime, share.size()) * shape.Taps());
  for (int64_t i = share.begin; i < share.end; i += kPixelsAtATime) {
    const Range pixels = {i, std::min(i + kPixelsAtATime, share.end)};
    Gather(shape, input, pixels, gathered.get());
    use(pixels, Strided{gathered.get(), shape.Taps()});
  }
}

// Adds what the patches of one row of outputs hold for input row `y`.
void ScatterRow(const Convolution& shape, const float* of_patches, float* row) {
  for (int64_t output = 0; output < shape.OutputWidth(); ++output) {
    for (int64_t j = 0; j < shape.kernel; ++j) {
      const int64_t x = Corner(shape, output) + j * shape.dilation;
      if (x < 0 || x >= shape.width) continue;
      const float* from = of_patches + output * shape.Taps() + j * shape.inputs;
      float* to = row + x * shape.inputs;
      Sweep(shape.inputs,
            [&](Lanes at) { at.Write(to, at.Read(to) + at.Read(from)); });
    }
  }
}

int64_t CostOfAPixel(const Convolution& shape) {
  return shape.Taps() * DivideUp(shape.outputs, kLanes);
}

}  // namespace

void Convolve(const Convolution& shape, const float* input, const float* weight,
              const Epilogue& epilogue, float* output) {
  const int64_t outputs = shape.outputs;
  ForShares(shape.OutputPixels(), CostOfAPixel(shape), [&](Range share) {
    ForPatches(shape, input, share, [&](Range pixels, Strided gathered) {
      MultiplyOnThisThread({pixels.size(), outputs, shape.Taps(), gathered,
                            Strided{weight, shape.Taps()}.Transposed(),
                            output + pixels.begin * outputs, outputs});
      for (int64_t i = pixels.begin; i < pixels.end; ++i) {
        float* const sums = output + i * outputs;
        Sweep(outputs, [&](Lanes at) {
          at.Write(sums, Finish(epilogue, at.Read(sums), i * outputs, at));
        });
      }
    });
  });
}

void InputGradient(const Convolution& shape, const float* of_sums,
                   const float* weight, float* of_input) {
  const int64_t taps = shape.Taps();
  const int64_t pixels = shape.OutputHeight() * shape.OutputWidth();
  const int64_t row_size = shape.width * shape.inputs;
  // Small images go together, so that the weights are copied less often.
  const int64_t together = std::min(shape.images, DivideUp(1024, pixels));
  const Scratch of_patches(together * pixels * taps);
  for (int64_t first = 0; first < shape.images; first += together) {
    const int64_t images = std::min(together, shape.images - first);
    Multiply({images * pixels,
              taps,
              shape.outputs,
              {of_sums + first * pixels * shape.outputs, shape.outputs},
              {weight, taps},
              of_patches.get(),
              taps});
    ForShares(images * shape.height, row_size, [&](Range rows) {
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        float* const row = of_input + (first * shape.height + r) * row_size;
        std::fill_n(row, row_size, 0);
        for (int64_t i = 0; i < shape.kernel; ++i) {
          const int64_t y =
              r % shape.height - Corner(shape, 0) - i * shape.dilation;
          if (y < 0 || y >= shape.height || y % shape.stride != 0) continue;
          const int64_t pixel = r / shape.height * pixels +
                                y / shape.stride * shape.OutputWidth();
          ScatterRow(
              shape,
              of_patches.get() + pixel * taps + i * shape.kernel * shape.inputs,
              row);
        }
      }
    });
  }
}

void WeightGradient(const Convolution& shape, const float* of_sums,
                    const float* input, float* of_weight) {
  const int64_t taps = shape.Taps();
  const int64_t all = shape.OutputPixels();
  const int64_t threads = ThreadsFor(all * CostOfAPixel(shape));
  const int64_t parts = std::min(threads, DivideUp(all, kPixelsAtATime));
  const int64_t across =
      std::min(threads / parts, DivideUp(shape.outputs, kTileRows));
  SumOfParts(parts, shape.outputs * taps, of_weight, [&](float* const* sums) {
    RunTasks(parts * across, [&](int64_t task) {
      const Range share = Share(all, parts, task / across);
      const Range rows = Share(shape.outputs, across, task % across, kTileRows);
      float* const sum = sums[task / across] + rows.begin * taps;
      ForPatches(shape, input, share, [&](Range pixels, Strided gathered) {
        MultiplyOnThisThread({rows.size(), taps, pixels.size(),
                              Strided{of_sums, shape.outputs}
                                  .From(pixels.begin, rows.begin)
                                  .Transposed(),
                              gathered, sum, taps,
                              pixels.begin == share.begin ? nullptr : sum,
                              taps});
      });
    });
  });
}

}  // namespace vla::kernels::VLA_ISA::patches
