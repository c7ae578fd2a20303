// Downloads from the Hugging Face Hub, into the cache that its own library
// uses.
#ifndef VLA_WORKER_HUB_HUB_H_
#define VLA_WORKER_HUB_HUB_H_

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "worker/hub/repository_cache.h"

namespace vla {

class Hub {
 public:
  // Gets lines of progress, on the caller's thread. Nothing is said of what the
  // cache has already.
  using Reporter = std::function<void(const std::string&)>;
  // Gets a path in the repository.
  using Filter = std::function<bool(const std::string&)>;

  Hub(HubSettings settings, Reporter report)
      : settings_(std::move(settings)), report_(std::move(report)) {}

  // With the commit that its revision now names, or that it named last if the
  // Hub is out of reach.
  absl::StatusOr<HubPath> Pin(HubPath path) const;

  // The local path, once the cache has the files that `holds` calls for and
  // that `wanted` accepts. Asks the Hub only for what it lacks. REQUIRES:
  // `path` is pinned.
  absl::StatusOr<fs::path> Fetch(const HubPath& path, v1::Rule::Contents holds,
                                 const Filter& wanted = nullptr) const;

 private:
  absl::StatusOr<std::string> AskCommit(const HubPath& path) const;
  absl::StatusOr<Listing> AskListing(const HubPath& path) const;
  absl::StatusOr<Listing> List(const HubPath& path) const;
  absl::Status FetchFiles(const HubPath& path, const Listing& listing,
                          const std::vector<std::string>& names) const;

  HubSettings settings_;
  Reporter report_;
};

}  // namespace vla

#endif  // VLA_WORKER_HUB_HUB_H_
