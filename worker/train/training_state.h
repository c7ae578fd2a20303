#ifndef VLA_WORKER_TRAIN_TRAINING_STATE_H_
#define VLA_WORKER_TRAIN_TRAINING_STATE_H_

#include "worker/weights/tensor_slice.h"

namespace vla {

// A rank's slices of all that a checkpoint holds; not copies. Each map has
// every name, though a slice may be empty.
struct TrainingState {
  TensorSlices trained;
  // They never change.
  TensorSlices frozen;
  TensorSlices optimizer;
  // Of `trained`, if the job keeps one.
  TensorSlices average;

  TensorSlices Weights() const {
    TensorSlices weights = trained;
    weights.insert(frozen.begin(), frozen.end());
    return weights;
  }
};

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_TRAINING_STATE_H_
