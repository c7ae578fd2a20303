#include "worker/nn/module.h"

#include <ATen/CPUGeneratorImpl.h>

#include "common/base/random.h"
#include "worker/nn/block.h"

namespace vla::nn {
namespace {

at::Tensor WithoutMemory(at::IntArrayRef shape, at::MemoryFormat format) {
  at::Tensor tensor = at::empty({0}, at::kFloat);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(shape);
  tensor.unsafeGetTensorImpl()->empty_tensor_restride(format);
  return tensor;
}

}  // namespace

Init Constant(double value) {
  return [value](at::Tensor& tensor, at::Generator&) { tensor.fill_(value); };
}

Init Uniform(double bound) {
  return [bound](at::Tensor& tensor, at::Generator& generator) {
    tensor.uniform_(-bound, bound, generator);
  };
}

Init Normal(double deviation) {
  return [deviation](at::Tensor& tensor, at::Generator& generator) {
    tensor.normal_(0, deviation, generator);
  };
}

std::string OriginalName(const Weight& weight) {
  return weight.name.substr(IsCopy(weight.name) ? kCopyPrefix.size() : 0);
}

at::Tensor InitialValues(const Weight& weight, uint64_t seed) {
  // Drawn on the CPU, so that every device starts from the same weights.
  at::Generator generator =
      at::detail::createCPUGenerator(DeriveSeed(OriginalName(weight), {seed}));
  at::Tensor values = at::empty(weight.tensor.sizes(), at::kFloat);
  weight.init(values, generator);
  return values;
}

at::Tensor Module::AddParameter(std::string name, at::IntArrayRef shape,
                                Init init, at::MemoryFormat format) {
  at::Tensor tensor = WithoutMemory(shape, format);
  tensor.set_requires_grad(true);
  entries_.push_back({{std::move(name), tensor, std::move(init), true}, {}});
  return tensor;
}

at::Tensor Module::AddBuffer(std::string name, at::IntArrayRef shape,
                             Init init) {
  at::Tensor tensor = WithoutMemory(shape, at::MemoryFormat::Contiguous);
  entries_.push_back({{std::move(name), tensor, std::move(init), false}, {}});
  return tensor;
}

void Module::Collect(const std::string& prefix, const Block* block,
                     std::vector<Weight>& weights) const {
  for (const Entry& entry : entries_) {
    const std::string name = prefix + entry.weight.name;
    if (entry.child) {
      entry.child->Collect(
          entry.weight.name.empty() ? prefix : name + ".",
          block ? block : dynamic_cast<const Block*>(entry.child.get()),
          weights);
    } else {
      weights.emplace_back(entry.weight).name = name;
      weights.back().block = block;
    }
  }
}

std::vector<Weight> Module::Weights() const {
  std::vector<Weight> weights;
  Collect("", nullptr, weights);
  return weights;
}

std::vector<Block*> Module::Blocks() const {
  std::vector<Block*> blocks;
  for (const Entry& entry : entries_) {
    if (auto* block = dynamic_cast<Block*>(entry.child.get())) {
      blocks.push_back(block);
    } else if (entry.child) {
      for (Block* inner : entry.child->Blocks()) blocks.push_back(inner);
    }
  }
  return blocks;
}

std::vector<std::pair<std::string, Module*>> Module::Descendants() const {
  std::vector<std::pair<std::string, Module*>> all;
  for (const Entry& entry : entries_) {
    if (!entry.child) continue;
    const std::string& name = entry.weight.name;
    const std::string prefix = name.empty() ? "" : name + ".";
    all.emplace_back(prefix, entry.child.get());
    for (const auto& [rest, inner] : entry.child->Descendants())
      all.emplace_back(prefix + rest, inner);
  }
  return all;
}

// NOLINTBEGIN(readability-make-member-function-const): they change the tensors.
void Module::Allocate(at::Device device) {
  for (const Weight& weight : Weights()) {
    weight.tensor.set_data(at::empty_like(weight.tensor, device));
  }
}

void Module::Initialize(uint64_t seed) {
  for (const Weight& weight : Weights()) {
    if (weight.tensor.storage().nbytes() == 0)
      weight.tensor.set_data(at::empty_like(weight.tensor));
    weight.tensor.detach().copy_(InitialValues(weight, seed));
  }
}

// NOLINTEND(readability-make-member-function-const)

void Module::SetTraining(bool training) {
  training_ = training;
  for (const Entry& entry : entries_) {
    if (entry.child) entry.child->SetTraining(training);
  }
}

}  // namespace vla::nn
