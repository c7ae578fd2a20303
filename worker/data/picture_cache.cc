#include "worker/data/picture_cache.h"

#include <utility>

namespace vla {

absl::StatusOr<PictureCache::Group> PictureCache::Get(const fs::path& file,
                                                      const std::string& column,
                                                      int group) {
  const Key key = {file.string(), column, group};
  {
    const absl::MutexLock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return found->second->pictures;
    }
  }
  VLA_ASSIGN_OR_RETURN(const ParquetFile parquet, ParquetFile::Open(file));
  VLA_ASSIGN_OR_RETURN(auto cells, parquet.ReadPictures(column, group));
  size_t bytes = 0;
  for (const ParquetFile::Picture& cell : cells)
    bytes += sizeof(cell) + cell.content.size();
  Group pictures = std::make_shared<Group::element_type>(std::move(cells));

  const absl::MutexLock lock(mutex_);
  if (index_.contains(key)) return pictures;  // Another thread was faster.
  entries_.push_front({key, pictures, bytes});
  index_[key] = entries_.begin();
  bytes_ += bytes;
  while (bytes_ > max_bytes_ && entries_.size() > 1) {
    bytes_ -= entries_.back().bytes;
    index_.erase(entries_.back().key);
    entries_.pop_back();
  }
  return pictures;
}

size_t PictureCache::bytes() const {
  const absl::MutexLock lock(mutex_);
  return bytes_;
}

}  // namespace vla
