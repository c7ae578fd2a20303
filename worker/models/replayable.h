#ifndef VLA_WORKER_MODELS_REPLAYABLE_H_
#define VLA_WORKER_MODELS_REPLAYABLE_H_

namespace vla {

// A Model that also derives from this allows `train.cuda_graphs`. It promises
// that the kernels of LossSums(), and their arguments, follow from the names
// and shapes of the batch's tensors: it reads no value on the host, and copies
// none from there. tests/engine/replay_test.cc checks that.
class Replayable {
 public:
  virtual ~Replayable() = default;
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_REPLAYABLE_H_
