#ifndef VLA_WORKER_ROOMS_MESH_H_
#define VLA_WORKER_ROOMS_MESH_H_

#include <array>
#include <cstdint>
#include <vector>

#include "common/base/files.h"
#include "worker/rooms/scene.h"

namespace vla::rooms {

struct Mesh {
  std::vector<Vec3> vertices = {};
  std::vector<std::array<uint32_t, 3>> triangles = {};
};

// All the triangles of a glTF 2 or GLB file, where its nodes put them. Refuses
// any other format, and a file with no triangles or more than 8 million.
absl::StatusOr<Mesh> ReadMesh(const fs::path& path);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_MESH_H_
