#ifndef VLA_COMMON_NET_DAEMON_FLAGS_H_
#define VLA_COMMON_NET_DAEMON_FLAGS_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"

namespace vla {

// Reads Abseil's flags, whose --version prints `program` and the release, and
// starts the log. Refuses words that belong to no flag: "--run_commands false"
// would otherwise mean its opposite.
absl::Status ReadDaemonFlags(std::string_view program, std::span<char*> words);

}  // namespace vla

#endif  // VLA_COMMON_NET_DAEMON_FLAGS_H_
