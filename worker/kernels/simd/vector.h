// Vectors of the instruction set that the build names: VLA_ISA, with VLA_LANES
// floats. All of this folder lives in that namespace, so the linker cannot mix
// the sets.
#ifndef VLA_WORKER_KERNELS_SIMD_VECTOR_H_
#define VLA_WORKER_KERNELS_SIMD_VECTOR_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <numbers>

#include "worker/kernels/routines.h"
#include "worker/kernels/threads.h"

namespace vla::kernels::VLA_ISA {

inline constexpr int64_t kLanes = VLA_LANES;
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

inline Floats Splat(float value) { return value - Floats{}; }

inline Floats Load(const float* from) {
  Floats vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

inline void Store(float* to, Floats vector) {
  std::memcpy(to, &vector, sizeof(vector));
}

// A vector's place in a row, at whose end it may be short.
struct Lanes {
  Floats Read(const float* row, float filler = 0) const {
    if (count == kLanes) return Load(row + first);
    std::array<float, kLanes> padded;
    padded.fill(filler);
    std::copy_n(row + first, count, padded.begin());
    return Load(padded.data());
  }
  void Write(float* row, Floats vector) const {
    if (count == kLanes) {
      Store(row + first, vector);
      return;
    }
    std::array<float, kLanes> padded;
    Store(padded.data(), vector);
    std::copy_n(padded.begin(), count, row + first);
  }

  int64_t first;
  int64_t count = kLanes;
};

template <typename Body>
[[gnu::flatten, gnu::always_inline]] inline void Sweep(int64_t size,
                                                       Body body) {
  int64_t first = 0;
  for (; first + kLanes <= size; first += kLanes) body(Lanes{first});
  if (first < size) body(Lanes{first, size - first});
}

inline float Sum(Floats vector) {
  float sum = 0;
  for (int i = 0; i < kLanes; ++i) sum += vector[i];
  return sum;
}

// Both give `x` if it is NaN, so that a run that has diverged shows it.
inline Floats AtLeast(Floats x, Floats least) { return x < least ? least : x; }
inline Floats AtMost(Floats x, Floats most) { return x > most ? most : x; }

// Of those that are not NaN.
inline float Largest(const float* row, int64_t size) {
  constexpr float kLowest = -__builtin_inff();
  Floats each = Splat(kLowest);
  Sweep(size, [&](Lanes at) { each = AtLeast(each, at.Read(row, kLowest)); });
  float largest = kLowest;
  for (int i = 0; i < kLanes; ++i) largest = std::max(largest, each[i]);
  return largest;
}

// Within 2 units of the last place. It is 0 below -80, well before numbers get
// denormal and slow, and stops growing at 80.
inline Floats Exp(Floats x) {
  constexpr float kLimit = 80;
  // Adding this rounds to an integer, and leaves that in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  const Floats bounded = AtMost(AtLeast(x, Splat(-kLimit)), Splat(kLimit));
  const Floats shifted = bounded * std::numbers::log2e_v<float> + kRounder;
  const Floats doublings = shifted - kRounder;
  // The logarithm of 2, in two parts. The fused product with the first is
  // exact.
  constexpr float kLog = std::numbers::ln2_v<float>;
  constexpr auto kLogRest = static_cast<float>(std::numbers::ln2 - kLog);
  const Floats rest = bounded - doublings * kLog - doublings * kLogRest;
  Floats series = Splat(1.0F / 5040);
  for (const float term :
       {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = series * rest + term;
  const auto power = __builtin_bit_cast(
      Floats, (__builtin_bit_cast(Words, shifted) + 127) << 23);
  return x < -kLimit ? Floats{} : series * power;
}

// Dropout's factors for one row.
class RowDropout {
 public:
  RowDropout(const DropoutDraw& draw, int64_t row)
      : threshold_(static_cast<uint32_t>(draw.probability * 0x1p32)),
        kept_(static_cast<float>(1 / (1 - draw.probability))) {
    // SplitMix64.
    uint64_t key = draw.seed + row * 0x9e3779b97f4a7c15;
    key = (key ^ (key >> 30)) * 0xbf58476d1ce4e5b9;
    key = (key ^ (key >> 27)) * 0x94d049bb133111eb;
    key ^= key >> 31;
    for (uint32_t i = 0; i < kLanes; ++i)
      counters_[i] = static_cast<uint32_t>(key) + i;
    salt_ = key >> 32;
  }

  Floats From(int64_t column) const {
    // MurmurHash3's finaliser, salted so that no row repeats another's shifted.
    Words bits = counters_ + static_cast<uint32_t>(column);
    bits = (bits ^ (bits >> 16)) * 0x85ebca6b + salt_;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35;
    return (bits ^ (bits >> 16)) < threshold_ ? Floats{} : Splat(kept_);
  }

 private:
  Words counters_ = {};
  uint32_t salt_;
  uint32_t threshold_;
  float kept_;
};

}  // namespace vla::kernels::VLA_ISA

#endif  // VLA_WORKER_KERNELS_SIMD_VECTOR_H_
