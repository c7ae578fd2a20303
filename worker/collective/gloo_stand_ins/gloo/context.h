// LibTorch exports ProcessGroupGloo but ships none of the Gloo headers that its
// header includes. This folder declares just enough for that header to compile;
// every call into Gloo stays inside LibTorch.
#ifndef VLA_GLOO_STAND_INS_CONTEXT_H_
#define VLA_GLOO_STAND_INS_CONTEXT_H_

#include <chrono>

namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

}  // namespace gloo

#endif  // VLA_GLOO_STAND_INS_CONTEXT_H_
