// Random numbers. The seeded ones are the same on every platform and in every
// release, because runs are defined by them.
#ifndef VLA_COMMON_BASE_RANDOM_H_
#define VLA_COMMON_BASE_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace vla {

// A seed that depends on `purpose`, and on each number and its place.
uint64_t DeriveSeed(std::string_view purpose,
                    std::initializer_list<uint64_t> numbers);

// SplitMix64.
class RandomStream {
 public:
  explicit RandomStream(uint64_t seed) : state_(seed) {}

  uint64_t Next();
  // In [0, 1).
  double Uniform();
  // With mean 0 and deviation 1.
  double Normal();

 private:
  uint64_t state_;
};

// A shuffle of [0, size) that is computed entry by entry, in constant memory.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t seed);

  // REQUIRES: 0 <= position < size.
  int64_t operator[](int64_t position) const;

 private:
  uint64_t size_;
  uint64_t seed_;
  int half_bits_;
};

// Unpredictable bytes from the kernel, in hexadecimal.
std::string RandomHex(int bytes);

}  // namespace vla

#endif  // VLA_COMMON_BASE_RANDOM_H_
