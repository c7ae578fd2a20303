#ifndef VLA_COMMON_BASE_SECRET_H_
#define VLA_COMMON_BASE_SECRET_H_

#include <cstddef>
#include <string_view>

namespace vla {

// Takes no longer for a near miss than for a far one.
inline bool SameSecret(std::string_view given, std::string_view secret) {
  if (given.size() != secret.size()) return false;
  unsigned difference = 0;
  for (size_t i = 0; i < secret.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i]);
  return difference == 0;
}

}  // namespace vla

#endif  // VLA_COMMON_BASE_SECRET_H_
