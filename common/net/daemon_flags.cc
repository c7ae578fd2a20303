#include "common/net/daemon_flags.h"

#include <vector>

#include "absl/flags/parse.h"
#include "absl/flags/usage_config.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/net/version.h"

namespace vla {

absl::Status ReadDaemonFlags(std::string_view program, std::span<char*> words) {
  absl::FlagsUsageConfig config;
  config.version_string =
      [text = absl::StrCat(program, " ", OwnVersion().release(), "\n")] {
        return text;
      };
  absl::SetFlagsUsageConfig(config);
  const std::vector<char*> rest =
      absl::ParseCommandLine(static_cast<int>(words.size()), words.data());
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  if (rest.size() <= 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(program, " takes only flags, and not ", Quoted(rest[1]),
                   "; write a value as --FLAG=VALUE"));
}

}  // namespace vla
