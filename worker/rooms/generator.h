// Small, plausible rooms, for examples and tests that have no data set.
#ifndef VLA_WORKER_ROOMS_GENERATOR_H_
#define VLA_WORKER_ROOMS_GENERATOR_H_

#include <cstdint>

#include "common/base/files.h"
#include "worker/rooms/catalogue.h"
#include "worker/rooms/collection.h"

namespace vla::rooms {

struct GeneratedRooms {
  Collection collection;
  // With assets, prompts and simple descriptions.
  Catalogue catalogue;
};

// Bedrooms and living rooms of two to four objects. Of every ten, the second is
// for validation and the third for test. A room depends only on `seed` and its
// number. REQUIRES: 0 < count <= 1,000,000.
GeneratedRooms GenerateRooms(int64_t count, uint64_t seed);

// Writes scenes/, splits/ and the catalogue's files, so that OpenCollection()
// and OpenCatalogue() read the same from `folder`, which is missing or empty.
absl::Status WriteRooms(const GeneratedRooms& rooms, const fs::path& folder);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_GENERATOR_H_
