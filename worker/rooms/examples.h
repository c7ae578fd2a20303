// Making examples of scenes. Each function is pure: a seed gives one result.
#ifndef VLA_WORKER_ROOMS_EXAMPLES_H_
#define VLA_WORKER_ROOMS_EXAMPLES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/rooms/catalogue.h"

namespace vla::rooms {

struct ExampleOptions {
  bool simple_descriptions = false;
  // With probability 0.85: quarter turns, another first corner, and jitter.
  bool augment = false;
  // The most that augmenting moves x and z of a position or a size. 0 keeps
  // generated rooms on their grid.
  double jitter = 0.02;
};

// Takes one object out as the truth, and keeps none, all or some of the others,
// with probabilities 0.1, 0.1 and 0.8. Objects keep their jids.
// REQUIRES: `scene` has an object.
Example DrawExample(const Scene& scene, const Catalogue& catalogue,
                    const ExampleOptions& options, uint64_t seed);

using Fits = absl::FunctionRef<bool(const Example&)>;
inline constexpr int kMaxRedraws = 8;

// DrawExample()'s if that fits, or else the first of kMaxRedraws others that
// does, or else the last of those, shortened.
absl::StatusOr<Example> DrawFittingExample(const Scene& scene,
                                           const Catalogue& catalogue,
                                           const ExampleOptions& options,
                                           uint64_t seed, Fits fits);

// Keeps as many of the first objects as fit, asking `fits` 11 times at most.
// OutOfRange if even the empty room does not.
absl::StatusOr<Example> Shortened(Example example, Fits fits);

// For examples that were not drawn here: frozen ones, and users'.
Example WithSimpleDescriptions(Example example, const Catalogue& catalogue);

// Turns the corners and all objects about the y axis, rounding as on disk.
Example Turned(Example example, int quarter_turns);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_EXAMPLES_H_
