// What marks the coordinator's database.
#ifndef VLA_COMMON_DATABASE_FORMAT_H_
#define VLA_COMMON_DATABASE_FORMAT_H_

#include <cstdint>

namespace vla {

inline constexpr int64_t kApplicationId = 0x564C4143;  // "VLAC"
inline constexpr int64_t kDatabaseFormat = 3;

}  // namespace vla

#endif  // VLA_COMMON_DATABASE_FORMAT_H_
