#ifndef VLA_WORKER_DATA_CALVIN_DATASET_H_
#define VLA_WORKER_DATA_CALVIN_DATASET_H_

#include <memory>

#include "worker/data/calvin_store.h"
#include "worker/data/stored_dataset.h"

namespace vla {

using CalvinOpener = absl::StatusOr<std::unique_ptr<CalvinStore>> (*)(
    const fs::path& root, Findings& findings);

// As StoredDataset::OpenAsItIs(). Either store gives the same features, which
// docs/calvin.md lists.
absl::StatusOr<std::unique_ptr<StoredDataset>> OpenCalvin(CalvinOpener open,
                                                          const fs::path& root,
                                                          const Wanted& wanted);

}  // namespace vla

#endif  // VLA_WORKER_DATA_CALVIN_DATASET_H_
