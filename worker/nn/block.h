#ifndef VLA_WORKER_NN_BLOCK_H_
#define VLA_WORKER_NN_BLOCK_H_

#include <functional>
#include <utility>
#include <vector>

#include "worker/nn/module.h"

namespace vla::nn {

// Any of them may be undefined.
using Tensors = std::vector<at::Tensor>;

// The unit of sharding and of recomputation, such as a transformer's layer. In
// training, a model keeps these rules, which the conformance suite checks:
//
// - A pass runs blocks in the order of their registration. It may skip any, and
//   may run one several times in a row.
// - A block's parameters are read only inside its Run(). Elsewhere they may
//   hold another block's values.
// - Under autocast its matrices (parameters of two or more dimensions) are read
//   only by operations that round them to bf16, for they may be held in that.
// - No parameter that is registered after a block feeds that block.
// - Blocks do not nest.
class Block : public Module {
 public:
  using Body = std::function<Tensors(const Tensors& inputs)>;
  using Runner = std::function<Tensors(const Tensors& inputs, const Body&)>;

  // For the training loop. With none, Run() just calls the body.
  void SetRunner(Runner runner) { runner_ = std::move(runner); }

 protected:
  // Returns body(inputs). The body may run again during the backward pass, so
  // it captures by value and changes nothing, not even an input. Whatever may
  // need a gradient goes through `inputs`, but for the block's own weights.
  Tensors Run(const Tensors& inputs, const Body& body) const {
    return runner_ ? runner_(inputs, body) : body(inputs);
  }

 private:
  Runner runner_;
};

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_BLOCK_H_
