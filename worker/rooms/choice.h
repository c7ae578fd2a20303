// Seeded choices that are the same on every platform, as <random>'s are not.
#ifndef VLA_WORKER_ROOMS_CHOICE_H_
#define VLA_WORKER_ROOMS_CHOICE_H_

#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "common/base/random.h"

namespace vla::rooms {

// In [0, count). REQUIRES: count > 0.
inline int64_t Below(int64_t count, RandomStream& random) {
  return static_cast<int64_t>(random.Next() % count);
}

// REQUIRES: there is an item.
template <typename Items>
const auto& OneOf(const Items& items, RandomStream& random) {
  return items[Below(std::ssize(items), random)];
}

template <typename Item>
void Shuffle(std::vector<Item>& items, RandomStream& random) {
  for (int64_t i = std::ssize(items) - 1; i > 0; --i)
    std::swap(items[i], items[Below(i + 1, random)]);
}

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_CHOICE_H_
