// Fitting several robots' features to one model's.
#ifndef VLA_WORKER_DATA_MIXTURE_H_
#define VLA_WORKER_DATA_MIXTURE_H_

#include "absl/status/status.h"
#include "proto/checkpoint.pb.h"
#include "worker/models/needs.h"

namespace vla {

// Gives `profile` every feature that any of its data sets has, in the order in
// which they first appear: a vector as wide as its layout or as the widest, and
// a camera at the first one's size.
absl::Status UniteFeatures(const v1::DataSettings& settings,
                           v1::DataProfile& profile);

// Then keeps only what is needed, chooses the normalisation, and places each
// data set's elements in the model's vectors.
absl::Status FitToNeeds(const v1::DataSettings& settings,
                        const DataNeeds& needs, v1::DataProfile& profile);

}  // namespace vla

#endif  // VLA_WORKER_DATA_MIXTURE_H_
