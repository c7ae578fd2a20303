#include "worker/nn/matrix.h"

#include <cmath>
#include <utility>

#include "worker/kernels/operations.h"

namespace vla::nn {
namespace {

thread_local AdapterScope::Mode adapter_mode = AdapterScope::Mode::kUsual;

}  // namespace

Matrix::Matrix(Kind kind, int64_t inputs, int64_t outputs, Init init,
               std::string name)
    : kind_(kind), name_(std::move(name)) {
  if (kind != Kind::kLinear) std::swap(inputs, outputs);
  weight_ = AddParameter(name_, {outputs, inputs}, std::move(init));
}

const char* Matrix::down_name() const {
  return kind_ == Kind::kEmbedding ? "lora_embedding_A" : "lora_A.weight";
}

const char* Matrix::up_name() const {
  return kind_ == Kind::kEmbedding ? "lora_embedding_B" : "lora_B.weight";
}

void Matrix::Adapt(const Adapter& adapter) {
  const bool table = kind_ == Kind::kEmbedding;
  const int64_t inputs = weight_.size(kind_ == Kind::kLinear ? 1 : 0);
  adapter_ = adapter;
  down_ = AddParameter(down_name(), {adapter.rank, inputs},
                       table ? Constant(0) : Uniform(1 / std::sqrt(inputs)));
  up_ = AddParameter(up_name(), {weight_.numel() / inputs, adapter.rank},
                     table ? Normal(1) : Constant(0));
}

bool Matrix::Changes() const {
  return adapted() && adapter_mode != AdapterScope::Mode::kOff;
}

at::Tensor Matrix::Apply(const at::Tensor& x, const at::Tensor& bias) const {
  return Apply(x, bias, 0, weight_.size(kind_ == Kind::kLinear ? 0 : 1));
}

at::Tensor Matrix::Apply(const at::Tensor& x, const at::Tensor& bias,
                         int64_t first, int64_t count) const {
  // Autocast keeps its rounded copy only of a parameter itself, not of a view.
  const auto part = [&](const at::Tensor& all) {
    return count == all.size(0) ? all : all.narrow(0, first, count);
  };
  at::Tensor y = kernels::Linear(
      x, part(kind_ == Kind::kLinear ? weight_ : weight_.t()), bias);
  if (!Changes()) return y;
  const bool drops = training() && adapter_mode == AdapterScope::Mode::kUsual;
  const at::Tensor low =
      kernels::Linear(kernels::Dropout(x, adapter_.dropout, drops), down_);
  return y + kernels::Linear(low * adapter_.scale, part(up_));
}

at::Tensor Matrix::Rows(const at::Tensor& ids) const {
  at::Tensor rows = at::embedding(weight_, ids);
  if (!Changes()) return rows;
  return rows +
         kernels::Linear(at::embedding(down_.t(), ids) * adapter_.scale, up_);
}

at::Tensor Matrix::Values() const {
  if (!Changes()) return weight_;
  const at::Tensor change = at::matmul(up_, down_) * adapter_.scale;
  return weight_ + (kind_ == Kind::kLinear ? change : change.t());
}

AdapterScope::AdapterScope(Mode mode)
    : outer_(std::exchange(adapter_mode, mode)) {}

AdapterScope::~AdapterScope() { adapter_mode = outer_; }

}  // namespace vla::nn
