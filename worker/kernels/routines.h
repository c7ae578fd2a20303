// The arithmetic of the CPU kernels, on plain fp32 memory. simd/ implements it,
// and is compiled once for each instruction set.
//
// Each routine shares its work among LibTorch's threads. Its result depends on
// their number and on the instruction set, and never on timing or addresses.
#ifndef VLA_WORKER_KERNELS_ROUTINES_H_
#define VLA_WORKER_KERNELS_ROUTINES_H_

#include <cstdint>

namespace vla::kernels {

// A matrix that is read. One of its steps is 1.
struct Strided {
  Strided From(int64_t row, int64_t column) const {
    return {data + row * row_step + column * column_step, row_step,
            column_step};
  }
  Strided Transposed() const { return {data, column_step, row_step}; }

  const float* data;
  int64_t row_step;
  int64_t column_step = 1;
};

// result [rows, columns] = left [rows, depth] right [depth, columns] + start.
// No size is 0.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Strided left;
  Strided right;
  float* result;
  int64_t result_step;
  // Null, a bias with a step of 0, or the result itself.
  const float* start = nullptr;
  int64_t start_step = 0;
};

// Pictures are [images, height, width, channels], and weights [outputs, kernel,
// kernel, inputs]. The kernel is odd, and padded by half of its span.
struct Convolution {
  int64_t OutputHeight() const { return (height - 1) / stride + 1; }
  int64_t OutputWidth() const { return (width - 1) / stride + 1; }
  int64_t OutputPixels() const {
    return images * OutputHeight() * OutputWidth();
  }
  int64_t Taps() const { return kernel * kernel * inputs; }

  int64_t images;
  int64_t height;
  int64_t width;
  int64_t inputs;
  int64_t outputs;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
};

// What becomes of a convolution's sums: relu(sum * scale + shift + residual).
// Any part may be left out.
struct Epilogue {
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* residual = nullptr;
  bool relu = false;
};

// Which elements of a matrix dropout keeps, as a function of their place. So no
// mask is stored.
struct DropoutDraw {
  double probability = 0;
  uint64_t seed = 0;
};

// [sequences, heads, tokens, size], with a step of 1 in the last.
struct Heads {
  float* At(int64_t sequence, int64_t head, int64_t token) const {
    return data + sequence * sequence_step + head * head_step +
           token * token_step;
  }

  float* data;
  int64_t sequence_step;
  int64_t head_step;
  int64_t token_step;
};

struct Attention {
  int64_t sequences;
  int64_t heads;
  // So many heads in a row share their keys and values.
  int64_t group;
  int64_t query_count;
  int64_t key_count;
  int64_t size;
  float scale;
  bool causal;
  // Null, or [sequences, queries, keys].
  const bool* visible;
  int64_t visible_sequence_step;
  int64_t visible_query_step;
  DropoutDraw dropout;

  Heads queries;
  Heads keys;
  Heads values;
  Heads output;
  // [sequences, heads, queries]: the logarithms of softmax's denominators.
  float* log_sums;
};

struct AttentionGradients {
  // Given.
  Heads output;
  Heads queries;
  // These have all the heads, and start as zeros.
  Heads keys;
  Heads values;
};

// The size of some contiguous matrices.
struct Rows {
  int64_t count;
  int64_t width;
};

struct Routines {
  void (*multiply)(const Product&);

  void (*convolve)(const Convolution&, const float* input, const float* weight,
                   const Epilogue&, float* output);
  // From the output's gradient, those of the sums and, unless it is null, of
  // the residual.
  void (*undo_epilogue)(Rows, const Epilogue&, const float* output,
                        const float* gradient, float* of_sums,
                        float* of_residual);
  void (*convolution_input_gradient)(const Convolution&, const float* of_sums,
                                     const float* weight, float* of_input);
  void (*convolution_weight_gradient)(const Convolution&, const float* of_sums,
                                      const float* input, float* of_weight);

  void (*attend)(const Attention&);
  void (*attention_gradients)(const Attention&, const AttentionGradients&);

  void (*drop)(Rows, const DropoutDraw&, const float* input, float* output);

  // `factors` gets each row's reciprocal root mean square.
  void (*rms_norm)(Rows, const float* input, const float* weight, float epsilon,
                   float* output, float* factors);
  void (*rms_norm_gradients)(Rows, const float* input, const float* weight,
                             const float* factors, const float* gradient,
                             float* of_input, float* of_weight);

  // silu(gate) * input.
  void (*gate)(Rows, const float* gate, const float* input, float* output);
  void (*gate_gradients)(Rows, const float* gate, const float* input,
                         const float* gradient, float* of_gate,
                         float* of_input);

  // log(sum(exp(row))), and its gradient times each row's factor.
  void (*log_sum_exp)(Rows, const float* input, float* output);
  void (*log_sum_exp_gradient)(Rows, const float* input, const float* output,
                               const float* factors, float* of_input);
};

namespace avx2 {
extern const Routines kRoutines;
}  // namespace avx2
namespace avx512 {
extern const Routines kRoutines;
}  // namespace avx512

}  // namespace vla::kernels

#endif  // VLA_WORKER_KERNELS_ROUTINES_H_
