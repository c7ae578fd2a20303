#include "common/base/random.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/strings/escaping.h"

namespace vla {
namespace {

uint64_t Mix(uint64_t seed, uint64_t number) {
  return RandomStream(RandomStream(seed).Next() ^ number).Next();
}

}  // namespace

uint64_t DeriveSeed(std::string_view purpose,
                    std::initializer_list<uint64_t> numbers) {
  uint64_t seed = purpose.size();
  for (const unsigned char letter : purpose) seed = Mix(seed, letter);
  for (const uint64_t number : numbers) seed = Mix(seed, number);
  return seed;
}

uint64_t RandomStream::Next() {
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

double RandomStream::Uniform() {
  return static_cast<double>(Next() >> 11) * 0x1p-53;
}

double RandomStream::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

Permutation::Permutation(int64_t size, uint64_t seed)
    : size_(size),
      seed_(seed),
      // Narrow halves would reach only a few of the possible orders.
      half_bits_(std::max<int>(4, (std::bit_width(size_) + 1) / 2)) {}

int64_t Permutation::operator[](int64_t position) const {
  // A Feistel network permutes a power of four. Applying it until the result
  // is in range permutes the range.
  constexpr uint64_t kRounds = 8;
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  auto value = static_cast<uint64_t>(position);
  do {
    uint64_t left = value >> half_bits_;
    uint64_t right = value & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      left ^= Mix(seed_, right * kRounds + round) & mask;
      std::swap(left, right);
    }
    value = left << half_bits_ | right;
  } while (value >= size_);
  return static_cast<int64_t>(value);
}

std::string RandomHex(int bytes) {
  std::string raw(bytes, '\0');
  ABSL_PCHECK(getentropy(raw.data(), raw.size()) == 0);
  return absl::BytesToHexString(raw);
}

}  // namespace vla
