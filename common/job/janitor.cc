#include "common/job/janitor.h"

#include <utility>

#include "common/base/files.h"
#include "common/base/text.h"

namespace vla {
namespace {

absl::Status Delete(const v1::WorkerOrders::Deletion& deletion) {
  const fs::path path = deletion.path();
  const std::string name = path.filename().string();
  if (!path.is_absolute() || name.empty() || name.starts_with('.') ||
      deletion.job_id().empty() ||
      (name != deletion.job_id() &&
       path.parent_path().filename() != deletion.job_id())) {
    return absl::PermissionDeniedError(absl::StrCat(
        "will not remove ", deletion.path(), ", outside the job's folder"));
  }
  return RemoveAll(path);
}

}  // namespace

Janitor::Janitor(std::function<void(v1::WorkerReport::Deleted)> on_deleted)
    : on_deleted_(std::move(on_deleted)), thread_([this] { Run(); }) {}

Janitor::~Janitor() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
}

void Janitor::Follow(const v1::WorkerOrders& orders) {
  const std::set<std::string> earlier = std::exchange(ordered_, {});
  const absl::MutexLock lock(mutex_);
  for (const v1::WorkerOrders::Deletion& deletion : orders.deletions()) {
    ordered_.insert(deletion.path());
    if (!earlier.contains(deletion.path())) queue_.push_back(deletion);
  }
}

void Janitor::Run() {
  const auto has_work = [this] {
    mutex_.AssertReaderHeld();
    return stopping_ || !queue_.empty();
  };
  while (true) {
    v1::WorkerOrders::Deletion deletion;
    {
      const absl::MutexLock lock(mutex_, absl::Condition(&has_work));
      if (stopping_) return;
      deletion = std::move(queue_.front());
      queue_.pop_front();
    }
    v1::WorkerReport::Deleted deleted;
    deleted.set_job_id(deletion.job_id());
    deleted.set_path(deletion.path());
    deleted.set_error(Printable(Delete(deletion).message()));
    on_deleted_(std::move(deleted));
  }
}

}  // namespace vla
