// Basic layers, with PyTorch's tensor names and initial distributions.
#ifndef VLA_WORKER_NN_LAYERS_H_
#define VLA_WORKER_NN_LAYERS_H_

#include <cstddef>
#include <cstdint>

#include "worker/nn/matrix.h"

namespace vla::nn {

// For a matrix or bias with that many inputs and outputs.
Init FanInUniform(int64_t inputs);
Init XavierUniform(int64_t inputs, int64_t outputs);

// In place of a bias's Init.
inline constexpr std::nullptr_t kNoBias = nullptr;

class Linear : public Matrix {
 public:
  Linear(int64_t inputs, int64_t outputs);
  Linear(int64_t inputs, int64_t outputs, Init weight, Init bias);

  at::Tensor Forward(const at::Tensor& x) const { return Apply(x, bias_); }

 private:
  at::Tensor bias_;
};

enum class Activation : uint8_t {
  kRelu,
  kSilu,
  kGelu,
  // GELU's approximations by tanh, and by a sigmoid.
  kTanhGelu,
  kQuickGelu,
};
at::Tensor Activate(Activation activation, const at::Tensor& x);

inline constexpr double kNormEpsilon = 1e-5;

class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t width, double epsilon = kNormEpsilon);

  at::Tensor Forward(const at::Tensor& x) const;

 private:
  double epsilon_;
  at::Tensor weight_;
  at::Tensor bias_;
};

// In fp32, whatever its input.
class RmsNorm : public Module {
 public:
  enum class Form : uint8_t {
    kPlain,
    // Gemma's: it multiplies by 1 + weight.
    kCentered,
    kWithBias,
  };
  RmsNorm(int64_t width, double epsilon, Form form = Form::kPlain);

  at::Tensor Forward(const at::Tensor& x) const;

 private:
  double epsilon_;
  bool centered_;
  at::Tensor weight_;
  at::Tensor bias_;
};

// down(activation(gate x) * up x), under transformers' names.
class GatedMlp : public Module {
 public:
  GatedMlp(int64_t width, int64_t inner, const Init& weight, const Init& bias,
           Activation activation = Activation::kSilu);

  at::Tensor Forward(const at::Tensor& x) const;

 private:
  Activation activation_;
  Linear* gate_;
  Linear* up_;
  Linear* down_;
};

class Embedding : public Matrix {
 public:
  Embedding(int64_t rows, int64_t width, Init init = Normal(1));
};

class FrozenBatchNorm2d;

// Square, and padded so that a stride of 1 keeps the size. Its weight is stored
// channels-last, as its input should be: the fast kernels work in that order.
class Conv2d : public Module {
 public:
  struct Shape {
    int64_t inputs;
    int64_t outputs;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t groups = 1;
  };
  // With a bias.
  explicit Conv2d(const Shape& shape);
  // Without one. A null `weight` is PyTorch's.
  Conv2d(const Shape& shape, Init weight);

  at::Tensor Forward(const at::Tensor& x) const;
  // The same for [n, height, width, channels]. With a kernel of 1 and one
  // group, any shape that ends in the channels will do.
  at::Tensor ForwardPixels(const at::Tensor& x) const;

  enum class Activated : uint8_t { kNo, kByRelu };
  // Normalised, added to `residual` if that is defined, and activated, in one
  // pass. REQUIRES: there is no bias.
  at::Tensor Forward(const at::Tensor& x, const FrozenBatchNorm2d& norm,
                     Activated activated,
                     const at::Tensor& residual = {}) const;

 private:
  Shape shape_;
  at::Tensor weight_;
  at::Tensor bias_;
};

// Batch normalisation by stored statistics, with nothing to train.
class FrozenBatchNorm2d : public Module {
 public:
  explicit FrozenBatchNorm2d(int64_t channels);

  // For each channel, it gives x * scale + shift.
  at::Tensor Scale() const;
  at::Tensor Shift(const at::Tensor& scale) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  at::Tensor mean_;
  at::Tensor variance_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_LAYERS_H_
