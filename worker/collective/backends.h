// Private to this folder: the two c10d backends, each made in a file of its
// own.
#ifndef VLA_WORKER_COLLECTIVE_BACKENDS_H_
#define VLA_WORKER_COLLECTIVE_BACKENDS_H_

#include <chrono>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "worker/collective/collective.h"

namespace vla {

// The worker ends a rank that hangs long before this.
inline constexpr std::chrono::hours kCollectiveTimeout(24);

c10::intrusive_ptr<c10d::Backend> MakeGlooBackend(
    const c10::intrusive_ptr<c10d::Store>& store, const Membership& membership);

// Null in a build without CUDA.
c10::intrusive_ptr<c10d::Backend> MakeNcclBackend(
    const c10::intrusive_ptr<c10d::Store>& store, const Membership& membership);

}  // namespace vla

#endif  // VLA_WORKER_COLLECTIVE_BACKENDS_H_
