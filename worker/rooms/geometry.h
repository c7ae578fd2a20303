// How much furniture is outside its room, or inside other furniture.
#ifndef VLA_WORKER_ROOMS_GEOMETRY_H_
#define VLA_WORKER_ROOMS_GEOMETRY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "common/base/files.h"
#include "worker/rooms/bounded_cache.h"
#include "worker/rooms/voxels.h"

namespace vla::rooms {

// In cubic metres.
struct Violation {
  double pbl() const { return oob + mbl; }
  Violation operator+(const Violation& other) const {
    return {oob + other.oob, mbl + other.mbl};
  }

  // Out of bounds, summed over objects.
  double oob = 0;
  // Shared, summed over pairs.
  double mbl = 0;
};

// Thread-safe.
class Geometry {
 public:
  // With an empty `mesh_folder`, measures boxes. Otherwise counts the voxels of
  // JID/raw_model.glb or .gltf wherever the boxes show a violation, and fails
  // if it cannot. A scaled jid with no folder of its own is scaled here.
  explicit Geometry(fs::path mesh_folder = {},
                    int64_t cache_bytes = int64_t{512} << 20);

  bool uses_boxes() const { return mesh_folder_.empty(); }

  absl::StatusOr<Violation> Measure(const Scene& scene) const;
  // What adding `object` adds to that, in time linear in the objects.
  absl::StatusOr<Violation> MeasureAdding(const Scene& scene,
                                          const Object& object) const;

 private:
  absl::StatusOr<Violation> MeasureAgainst(const Scene& scene,
                                           std::span<const Object> others,
                                           const Object& object) const;
  absl::StatusOr<std::shared_ptr<const VoxelGrid>> GridOf(
      const Object& object) const;

  fs::path mesh_folder_;
  mutable BoundedCache<Mesh> meshes_;
  mutable BoundedCache<VoxelGrid> grids_;
};

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_GEOMETRY_H_
