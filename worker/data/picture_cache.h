#ifndef VLA_WORKER_DATA_PICTURE_CACHE_H_
#define VLA_WORKER_DATA_PICTURE_CACHE_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "worker/data/parquet_file.h"

namespace vla {

// Parquet gives up pictures only a row group at a time, so this keeps the
// groups that were used last, still encoded. Thread-safe.
class PictureCache {
 public:
  using Group = std::shared_ptr<const std::vector<ParquetFile::Picture>>;

  explicit PictureCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  absl::StatusOr<Group> Get(const fs::path& file, const std::string& column,
                            int group);
  size_t bytes() const;

 private:
  using Key = std::tuple<std::string, std::string, int>;
  struct Entry {
    Key key;
    Group pictures;
    size_t bytes;
  };

  size_t max_bytes_;
  mutable absl::Mutex mutex_;
  // The last used is first.
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::map<Key, std::list<Entry>::iterator> index_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_PICTURE_CACHE_H_
