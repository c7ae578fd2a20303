// Whether this installation reads each codec, for `vlactl doctor`.
#ifndef VLA_WORKER_PROBE_DECODERS_H_
#define VLA_WORKER_PROBE_DECODERS_H_

#include "worker/data/records.h"

namespace vla {

// Decodes a built-in file of each as training would, and compares its pixels.
// For each codec's name, what went wrong, or null.
Record ProbeDecoders();

}  // namespace vla

#endif  // VLA_WORKER_PROBE_DECODERS_H_
