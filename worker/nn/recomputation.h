#ifndef VLA_WORKER_NN_RECOMPUTATION_H_
#define VLA_WORKER_NN_RECOMPUTATION_H_

#include "worker/nn/block.h"

namespace vla::nn {

// Returns body(inputs), but keeps only the inputs for the backward pass, which
// runs the body again with the same random numbers and autocast. `parameters`
// are those that the body reads and that are trained.
Tensors Recompute(const Tensors& inputs, const Tensors& parameters,
                  const Block::Body& body);

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_RECOMPUTATION_H_
