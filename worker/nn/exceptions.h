#ifndef VLA_WORKER_NN_EXCEPTIONS_H_
#define VLA_WORKER_NN_EXCEPTIONS_H_

#include <c10/util/Exception.h>

#include <exception>

#include "absl/status/status.h"

namespace vla {

// What `body` returns, a Status or a StatusOr, or else what it throws.
template <typename Body>
auto Guarded(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const c10::Error& error) {
    return absl::InternalError(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace vla

#endif  // VLA_WORKER_NN_EXCEPTIONS_H_
