// Seeded damage, for fuzz tests.
#ifndef VLA_TESTS_SUPPORT_MUTATION_H_
#define VLA_TESTS_SUPPORT_MUTATION_H_

#include <cstdlib>
#include <string>

#include "common/base/random.h"

namespace vla::test {

// `usual`, times VLA_FUZZ_FACTOR for a longer run.
inline int FuzzRounds(int usual) {
  const char* factor = std::getenv("VLA_FUZZ_FACTOR");
  return factor ? usual * std::stoi(factor) : usual;
}

// With one to three changes, most of which keep the length.
inline std::string Mutated(std::string bytes, RandomStream& random) {
  const auto below = [&](size_t bound) { return random.Next() % bound; };
  for (size_t changes = 1 + below(3); changes > 0 && !bytes.empty();
       --changes) {
    const size_t place = below(bytes.size());
    const std::string piece = bytes.substr(below(bytes.size()), 1 + below(8));
    switch (below(8)) {
      case 0:
        bytes.erase(place, piece.size());
        break;
      case 1:
        bytes.insert(place, piece);
        break;
      case 2:
        bytes.replace(place, piece.size(), piece.size(), '\xff');
        break;
      case 3:
      case 4:
        bytes.replace(place, piece.size(), piece);
        break;
      case 5:
        ++bytes[place];
        break;
      default:
        bytes[place] = static_cast<char>(below(256));
    }
  }
  return bytes;
}

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_MUTATION_H_
