#include "worker/agent/host_cache.h"

#include <cmath>
#include <cstdlib>
#include <string_view>

#include "absl/strings/numbers.h"
#include "common/base/content_cache.h"
#include "common/base/text.h"

namespace vla {

absl::StatusOr<v1::HostCache> HostCacheFromEnvironment(const Home& home) {
  double gigabytes = 20;
  if (const char* text = std::getenv("VLA_CACHE_GB");
      text && *text &&
      (!absl::SimpleAtod(text, &gigabytes) || std::isnan(gigabytes) ||
       gigabytes < 0 || gigabytes > 1e6)) {
    return absl::InvalidArgumentError(
        absl::StrCat("VLA_CACHE_GB is ", Quoted(text),
                     "; give a number of gigabytes up to 1000000, or 0 for no "
                     "cache"));
  }
  v1::HostCache cache;
  cache.set_max_bytes(std::llround(gigabytes * 1e9));
  const char* chosen = std::getenv("VLA_CACHE_DIR");
  if (cache.max_bytes() == 0 || !chosen || !*chosen) {
    cache.set_folder(home.root() / "cache");
    return cache;
  }
  // A daemon does not run in the folder that it was started from.
  if (const std::string_view path = chosen;
      !path.starts_with('/') && !path.starts_with("~/")) {
    return absl::InvalidArgumentError(absl::StrCat(
        "VLA_CACHE_DIR is ", Quoted(path), "; give an absolute path"));
  }
  cache.set_folder(AbsolutePath(chosen, "/"));
  if (const auto opened = ContentCache::Open(cache.folder(), cache.max_bytes());
      !opened.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("VLA_CACHE_DIR: ", opened.status().message(),
                     "; choose a folder that this user can write to"));
  }
  return cache;
}

}  // namespace vla
