#ifndef VLA_WORKER_NN_MATRIX_H_
#define VLA_WORKER_NN_MATRIX_H_

#include <cstdint>
#include <string>

#include "worker/nn/module.h"

namespace vla::nn {

// The weight of a linear layer or an embedding, which LoRA can adapt:
//   weight + scale * B A
// The adapter has peft's tensor names, and starts as no change.
class Matrix : public Module {
 public:
  enum class Kind : uint8_t {
    // [outputs, inputs].
    kLinear,
    // [inputs, outputs], as GPT-2 stores them.
    kTransposed,
    // [rows, width].
    kEmbedding,
  };
  struct Adapter {
    int64_t rank;
    double scale;
    double dropout;
  };

  // An embedding's rows are its inputs.
  Matrix(Kind kind, int64_t inputs, int64_t outputs, Init init,
         std::string name = "weight");

  // Before the model has memory.
  void Adapt(const Adapter& adapter);
  bool adapted() const { return down_.defined(); }
  double scale() const { return adapter_.scale; }
  Kind kind() const { return kind_; }
  // Within this module.
  const std::string& name() const { return name_; }
  const char* down_name() const;
  const char* up_name() const;

  // `bias` may be undefined.
  at::Tensor Apply(const at::Tensor& x, const at::Tensor& bias) const;
  // Only `count` of the outputs, from `first`. `bias` is theirs.
  at::Tensor Apply(const at::Tensor& x, const at::Tensor& bias, int64_t first,
                   int64_t count) const;
  // Of an embedding.
  at::Tensor Rows(const at::Tensor& ids) const;
  // All of it, as it is stored.
  at::Tensor Values() const;

 private:
  bool Changes() const;

  Kind kind_;
  std::string name_;
  at::Tensor weight_;
  Adapter adapter_ = {};
  at::Tensor down_;
  at::Tensor up_;
};

// While it lives, this thread's adapters have no dropout, or no effect at all.
class AdapterScope {
 public:
  enum class Mode : uint8_t { kUsual, kNoDropout, kOff };

  explicit AdapterScope(Mode mode);
  AdapterScope(const AdapterScope&) = delete;
  AdapterScope& operator=(const AdapterScope&) = delete;
  ~AdapterScope();

 private:
  Mode outer_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_MATRIX_H_
