// GR00T's meta/modality.json.
#ifndef VLA_WORKER_DATA_MODALITY_H_
#define VLA_WORKER_DATA_MODALITY_H_

#include <vector>

#include "worker/data/dataset.h"
#include "worker/data/findings.h"

namespace vla {

// The names that the file gives to parts of `contents`; none if there is no
// such file. A column that it calls an annotation holds numbers of tasks, and
// becomes a text in `contents`.
std::vector<Alias> ReadModality(const fs::path& path, const Wanted& wanted,
                                v1::DatasetProfile& contents,
                                Findings& findings);

}  // namespace vla

#endif  // VLA_WORKER_DATA_MODALITY_H_
