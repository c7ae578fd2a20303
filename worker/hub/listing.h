// The files of one commit.
#ifndef VLA_WORKER_HUB_LISTING_H_
#define VLA_WORKER_HUB_LISTING_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "common/base/status.h"

namespace vla {

struct HubFile {
  // Its name in the cache. Empty if the Hub hides it, as for a gated model.
  const std::string& Blob() const { return large ? sha256 : git_sha1; }

  int64_t size = 0;
  std::string git_sha1 = {};
  // In Git LFS.
  bool large = false;
  std::string sha256 = {};
};

// By path. No path leaves the repository's folder.
using Listing = std::map<std::string, HubFile>;

inline constexpr size_t kMaxHubFiles = 2'000'000;

// Lower-case hexadecimal of that many digits.
bool IsHash(std::string_view text, size_t digits);

// From one page of the Hub's /tree.
absl::Status AddTreePage(std::string_view json, Listing& listing);

// As huggingface_hub keeps it in trees/COMMIT.json.
absl::StatusOr<Listing> ParseCachedListing(std::string_view json);
std::string CachedListingText(const Listing& listing);

}  // namespace vla

#endif  // VLA_WORKER_HUB_LISTING_H_
