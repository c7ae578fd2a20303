#include "server/rpc/status_board.h"

#include <utility>

namespace vla {

void StatusBoard::Put(v1::JobStatus status) {
  auto shared = std::make_shared<const v1::JobStatus>(std::move(status));
  const absl::MutexLock lock(mutex_);
  statuses_[shared->id()].swap(shared);
}

void StatusBoard::Remove(const std::string& id) {
  const absl::MutexLock lock(mutex_);
  statuses_.erase(id);
}

std::shared_ptr<const v1::JobStatus> StatusBoard::Find(
    const std::string& reference) const {
  const absl::ReaderMutexLock lock(mutex_);
  if (const auto found = statuses_.find(reference); found != statuses_.end())
    return found->second;
  std::shared_ptr<const v1::JobStatus> named;
  for (const auto& [id, status] : statuses_) {
    if (status->job().name() != reference) continue;
    if (named) return nullptr;
    named = status;
  }
  return named;
}

}  // namespace vla
