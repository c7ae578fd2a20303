#ifndef VLA_WORKER_NN_MODULE_H_
#define VLA_WORKER_NN_MODULE_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vla::nn {

// Fills a contiguous float tensor on the CPU.
using Init = std::function<void(at::Tensor&, at::Generator&)>;

Init Constant(double value);
Init Uniform(double bound);
Init Normal(double deviation);

class Block;

struct Weight {
  // Dotted, as in PyTorch's state_dict.
  std::string name;
  at::Tensor tensor;
  Init init;
  // False for a buffer, which never changes.
  bool is_parameter;
  // The one that it is a part of, if any.
  const Block* block = nullptr;
};

// A tensor whose name starts so is a frozen copy of the first values of the one
// that the rest names. Only training needs it.
inline constexpr std::string_view kCopyPrefix = "reference.";
inline bool IsCopy(std::string_view name) {
  return name.starts_with(kCopyPrefix);
}
std::string OriginalName(const Weight& weight);

// Float, on the CPU. They depend only on `seed`, the name and the shape.
at::Tensor InitialValues(const Weight& weight, uint64_t seed);

// A tree of named tensors. Unlike torch::nn::Module, building one only fixes
// shapes. Memory comes later, and values from Initialize() or a file, so a rank
// can describe a model that it has no room for.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  // In the order of registration, which should be that of the forward pass.
  // The tensors are the module's own, not copies.
  std::vector<Weight> Weights() const;

  std::vector<Block*> Blocks() const;
  // Every module under this one, each with the prefix of its tensors' names.
  std::vector<std::pair<std::string, Module*>> Descendants() const;

  // Gives every tensor new, unfilled memory on `device`.
  void Allocate(at::Device device);
  // A tensor that has no memory gets it on the CPU.
  void Initialize(uint64_t seed);

  // Modules start out in training.
  void SetTraining(bool training);
  bool training() const { return training_; }

 protected:
  at::Tensor AddParameter(
      std::string name, at::IntArrayRef shape, Init init,
      at::MemoryFormat format = at::MemoryFormat::Contiguous);
  at::Tensor AddBuffer(std::string name, at::IntArrayRef shape, Init init);

  // The child lives as long as this module. Its name may have dots, or be
  // empty, and then adds nothing to those of its tensors.
  template <typename Child, typename... Args>
  Child* Add(std::string name, Args&&... args) {
    auto child = std::make_unique<Child>(std::forward<Args>(args)...);
    Child* added = child.get();
    entries_.push_back({{std::move(name), {}, {}, false}, std::move(child)});
    return added;
  }

 private:
  // A tensor, or a child under `weight.name`.
  struct Entry {
    Weight weight;
    std::unique_ptr<Module> child;
  };

  void Collect(const std::string& prefix, const Block* block,
               std::vector<Weight>& weights) const;

  std::vector<Entry> entries_;
  bool training_ = true;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_MODULE_H_
