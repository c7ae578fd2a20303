// Solids as cubes of 5 cm, made as trimesh's voxelized().fill() makes them and
// placed as upstream places them.
#ifndef VLA_WORKER_ROOMS_VOXELS_H_
#define VLA_WORKER_ROOMS_VOXELS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/rooms/mesh.h"

namespace vla::rooms {

inline constexpr double kVoxelPitch = 0.05;
inline constexpr double kVoxelVolume = kVoxelPitch * kVoxelPitch * kVoxelPitch;

using Cell = std::array<int64_t, 3>;

struct VoxelGrid {
  int64_t IndexOf(const Cell& cell) const {
    return (cell[0] * shape[1] + cell[1]) * shape[2] + cell[2];
  }

  Cell shape = {};
  // 1 where it is solid.
  std::vector<uint8_t> cells = {};
};

// The surface of the scaled and then turned mesh, and all that it encloses.
// Fails on one that is too large or too fine to do in a few seconds.
absl::StatusOr<VoxelGrid> Voxelize(const Mesh& mesh, const Vec3& scale,
                                   const Quaternion& rot);

// A room's voxels: one layer, repeated from the floor to the ceiling.
class RoomVoxels {
 public:
  explicit RoomVoxels(const Scene& scene);

  // Of an object with that grid and position.
  int64_t CountOutside(const VoxelGrid& grid, const Vec3& pos) const;

 private:
  VoxelGrid layer_;
  int64_t layers_;
  // From a cell of the world to one of the room.
  Cell shift_ = {};
};

int64_t CountShared(const VoxelGrid& a, const Vec3& pos_a, const VoxelGrid& b,
                    const Vec3& pos_b);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_VOXELS_H_
