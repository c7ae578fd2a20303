#include "worker/rooms/geometry.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "worker/rooms/boxes.h"
#include "worker/rooms/catalogue.h"

namespace vla::rooms {
namespace {

struct MeshSource {
  fs::path path;
  Vec3 scale;
};

absl::StatusOr<MeshSource> FindMesh(const fs::path& folder,
                                    const Object& object) {
  const std::string& jid = object.jid;
  if (jid.empty() || jid.starts_with('.') || absl::StrContains(jid, '/') ||
      absl::StrContains(jid, '\0')) {
    return absl::InvalidArgumentError(
        absl::StrCat("the jid of ", Quoted(object.desc), " is ", Quoted(jid),
                     "; give the name of a folder in ", folder.string()));
  }
  for (const ScaledJid& choice : {ScaledJid{jid}, SplitJid(jid)}) {
    for (const char* name : {"raw_model.glb", "raw_model.gltf"}) {
      const fs::path path = folder / choice.base / name;
      if (Exists(path)) return MeshSource{path, choice.scale};
    }
  }
  return absl::NotFoundError(
      absl::StrCat("there is no mesh at ",
                   Printable((folder / jid / "raw_model.glb").string()),
                   "; add it, or leave the mesh folder out to measure boxes"));
}

double VolumeOfVoxels(int64_t count) {
  return static_cast<double>(count) * kVoxelVolume;
}

}  // namespace

Geometry::Geometry(fs::path mesh_folder, int64_t cache_bytes)
    : mesh_folder_(std::move(mesh_folder)),
      meshes_(cache_bytes / 2),
      grids_(cache_bytes / 2) {}

absl::StatusOr<Violation> Geometry::Measure(const Scene& scene) const {
  Violation total;
  for (size_t i = 0; i < scene.objects.size(); ++i) {
    VLA_ASSIGN_OR_RETURN(
        const Violation added,
        MeasureAgainst(scene, std::span(scene.objects).first(i),
                       scene.objects[i]));
    total = total + added;
  }
  return total;
}

absl::StatusOr<Violation> Geometry::MeasureAdding(const Scene& scene,
                                                  const Object& object) const {
  return MeasureAgainst(scene, scene.objects, object);
}

absl::StatusOr<Violation> Geometry::MeasureAgainst(
    const Scene& scene, std::span<const Object> others,
    const Object& object) const {
  const Box box = BoxOf(object);
  Violation violation = {.oob = BoxOutside(box, scene)};
  if (violation.oob > 0 && !uses_boxes()) {
    VLA_ASSIGN_OR_RETURN(const auto grid, GridOf(object));
    violation.oob =
        VolumeOfVoxels(RoomVoxels(scene).CountOutside(*grid, object.pos));
  }
  for (const Object& other : others) {
    double shared = BoxOverlap(box, BoxOf(other));
    if (shared > 0 && !uses_boxes()) {
      VLA_ASSIGN_OR_RETURN(const auto grid, GridOf(object));
      VLA_ASSIGN_OR_RETURN(const auto other_grid, GridOf(other));
      shared = VolumeOfVoxels(
          CountShared(*grid, object.pos, *other_grid, other.pos));
    }
    violation.mbl += shared;
  }
  return violation;
}

absl::StatusOr<std::shared_ptr<const VoxelGrid>> Geometry::GridOf(
    const Object& object) const {
  const auto [x, y, z, w] = object.rot;
  // Exact, so that no result depends on what was measured before.
  const std::string key =
      absl::StrFormat("%a %a %a %a %s", x, y, z, w, object.jid);
  if (auto known = grids_.Find(key)) return known;
  VLA_ASSIGN_OR_RETURN(const MeshSource source, FindMesh(mesh_folder_, object));
  std::shared_ptr<const Mesh> mesh = meshes_.Find(source.path);
  if (mesh == nullptr) {
    VLA_ASSIGN_OR_RETURN(Mesh read, ReadMesh(source.path));
    const size_t bytes = read.vertices.capacity() * sizeof(read.vertices[0]) +
                         read.triangles.capacity() * sizeof(read.triangles[0]);
    mesh =
        meshes_.Add(source.path, std::move(read), static_cast<int64_t>(bytes));
  }
  VLA_ASSIGN_OR_RETURN(VoxelGrid grid,
                       WithContext(Voxelize(*mesh, source.scale, object.rot),
                                   source.path.string()));
  const int64_t bytes = std::ssize(grid.cells);
  return grids_.Add(key, std::move(grid), bytes);
}

}  // namespace vla::rooms
