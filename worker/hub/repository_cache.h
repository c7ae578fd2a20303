// One repository's folder in the cache, as huggingface_hub lays it out:
//
//   models--OWNER--NAME/blobs/HASH
//                       refs/REVISION          holds a commit
//                       snapshots/COMMIT/PATH  links to a blob
//                       trees/COMMIT.json
//   .locks/models--OWNER--NAME/HASH.lock
#ifndef VLA_WORKER_HUB_REPOSITORY_CACHE_H_
#define VLA_WORKER_HUB_REPOSITORY_CACHE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "common/job/hub_path.h"
#include "worker/hub/connection.h"
#include "worker/hub/listing.h"

namespace vla {

// Any number of threads and processes may use one folder at once.
class RepositoryCache {
 public:
  RepositoryCache(const fs::path& cache, const HubPath& path);

  std::optional<std::string> ReadRef(const std::string& revision) const;
  absl::Status WriteRef(const std::string& revision,
                        const std::string& commit) const;

  std::optional<Listing> ReadListing(const std::string& commit) const;
  absl::Status WriteListing(const std::string& commit,
                            const Listing& listing) const;
  // Of what is in the snapshot, without hashes.
  Listing ListSnapshot(const std::string& commit) const;

  fs::path Snapshot(const std::string& commit) const;
  // Whether the snapshot has it, at its size.
  bool Has(const std::string& commit, const std::string& path,
           const HubFile& file) const;
  bool HasBlob(const HubFile& file) const;

  // Goes on from where an earlier download stopped, or waits for a process that
  // is at it. Checks the hash. `on_progress` gets the bytes that are there.
  absl::Status FetchBlob(const HubFile& file, const std::string& url,
                         HubConnection& connection,
                         absl::FunctionRef<void(int64_t)> on_progress) const;
  // REQUIRES: HasBlob(file).
  absl::Status Link(const std::string& commit, const std::string& path,
                    const HubFile& file) const;

 private:
  fs::path folder_;
  fs::path locks_;
};

}  // namespace vla

#endif  // VLA_WORKER_HUB_REPOSITORY_CACHE_H_
