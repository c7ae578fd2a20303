#include "worker/rooms/voxels.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "worker/rooms/boxes.h"

namespace vla::rooms {
namespace {

constexpr int64_t kMaxGridCells = 32'000'000;
constexpr int64_t kMaxSplits = 100'000'000;
// Edges are halved until they are no longer, which leaves a surface no gaps.
constexpr double kMaxEdge = kVoxelPitch / 2;

using Triangle = std::array<Vec3, 3>;

// Cells are centred on multiples of the pitch. Ties go to the even one.
int64_t NearestCell(double metres) { return std::llrint(metres / kVoxelPitch); }

Vec3 Midpoint(const Vec3& a, const Vec3& b) {
  return {(a[0] + b[0]) / 2, (a[1] + b[1]) / 2, (a[2] + b[2]) / 2};
}

double SquaredLength(const Vec3& a, const Vec3& b) {
  const Vec3 step = {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
  return step[0] * step[0] + step[1] * step[1] + step[2] * step[2];
}

struct Extent {
  void Include(const Vec3& point) {
    for (int i = 0; i < 3; ++i) {
      low[i] = std::min(low[i], point[i]);
      high[i] = std::max(high[i], point[i]);
    }
  }

  Vec3 low = {HUGE_VAL, HUGE_VAL, HUGE_VAL};
  Vec3 high = {-HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
};

// Marks the cells of a surface, and then fills it.
class Voxelizer {
 public:
  explicit Voxelizer(const Extent& extent) {
    for (int i = 0; i < 3; ++i) {
      origin_[i] = NearestCell(extent.low[i]);
      grid_.shape[i] = NearestCell(extent.high[i]) - origin_[i] + 1;
    }
  }

  int64_t cell_count() const {
    return grid_.shape[0] * grid_.shape[1] * grid_.shape[2];
  }
  bool exhausted() const { return splits_ > kMaxSplits; }

  // Call this before the rest.
  void Allocate() { grid_.cells.assign(cell_count(), 0); }

  // Returns `point`, which is within the extent.
  Vec3 Mark(const Vec3& point) {
    grid_.cells[grid_.IndexOf({NearestCell(point[0]) - origin_[0],
                               NearestCell(point[1]) - origin_[1],
                               NearestCell(point[2]) - origin_[2]})] = 1;
    return point;
  }

  // Marks the middle of each long edge, and goes on with the pieces.
  void Split(const Triangle& triangle) {
    std::array<bool, 3> is_long = {};
    for (int i = 0; i < 3; ++i) {
      is_long[i] = std::sqrt(SquaredLength(triangle[i],
                                           triangle[(i + 1) % 3])) > kMaxEdge;
    }
    const auto long_edges = std::ranges::count(is_long, true);
    if (long_edges == 0 || ++splits_ > kMaxSplits) return;
    // Named so that the long edges come first: ab, then bc, then ca.
    int first = 0;
    while (long_edges < 3 && (!is_long[first] || is_long[(first + 2) % 3]))
      ++first;
    const Vec3& a = triangle[first];
    const Vec3& b = triangle[(first + 1) % 3];
    const Vec3& c = triangle[(first + 2) % 3];
    const Vec3 ab = Mark(Midpoint(a, b));
    if (long_edges == 1) {
      Split({a, ab, c});
      Split({ab, b, c});
      return;
    }
    const Vec3 bc = Mark(Midpoint(b, c));
    Split({ab, b, bc});
    if (long_edges == 3) {
      const Vec3 ca = Mark(Midpoint(c, a));
      Split({a, ab, ca});
      Split({ca, bc, c});
      Split({ab, bc, ca});
    } else if (SquaredLength(a, bc) <= SquaredLength(ab, c)) {
      Split({a, ab, bc});
      Split({a, bc, c});
    } else {
      Split({a, ab, c});
      Split({ab, bc, c});
    }
  }

  // Solid is all that cannot be reached through faces from the grid's sides,
  // and unless it is `capped`, from its bottom and top.
  VoxelGrid Fill(bool capped) && {
    for (int axis = 0; axis < 3; ++axis) {
      if (axis != 1 || !capped) ReachFaces(axis);
    }
    while (!frontier_.empty()) {
      const int64_t index = frontier_.back();
      frontier_.pop_back();
      const Cell& shape = grid_.shape;
      const Cell cell = {index / shape[2] / shape[1],
                         index / shape[2] % shape[1], index % shape[2]};
      for (int axis = 0; axis < 3; ++axis) {
        for (const int step : {-1, 1}) {
          Cell next = cell;
          next[axis] += step;
          if (next[axis] >= 0 && next[axis] < shape[axis]) Reach(next);
        }
      }
    }
    for (uint8_t& cell : grid_.cells) cell = cell != kReached;
    return std::move(grid_);
  }

 private:
  static constexpr uint8_t kReached = 2;

  void Reach(const Cell& cell) {
    const int64_t index = grid_.IndexOf(cell);
    if (grid_.cells[index] != 0) return;
    grid_.cells[index] = kReached;
    frontier_.push_back(static_cast<int32_t>(index));
  }

  void ReachFaces(int axis) {
    const int u = (axis + 1) % 3;
    const int v = (axis + 2) % 3;
    Cell cell = {};
    for (cell[u] = 0; cell[u] < grid_.shape[u]; ++cell[u]) {
      for (cell[v] = 0; cell[v] < grid_.shape[v]; ++cell[v]) {
        for (const int64_t end : {int64_t{0}, grid_.shape[axis] - 1}) {
          cell[axis] = end;
          Reach(cell);
        }
      }
    }
  }

  Cell origin_ = {};
  VoxelGrid grid_;
  int64_t splits_ = 0;
  std::vector<int32_t> frontier_;
};

// The cell of the world that holds the first of an object's.
Cell CornerOf(const VoxelGrid& grid, const Vec3& pos) {
  Cell corner = {};
  for (int i = 0; i < 3; ++i) {
    corner[i] = static_cast<int64_t>(std::floor(pos[i] / kVoxelPitch)) -
                (i == 1 ? 0 : grid.shape[i] / 2);
  }
  return corner;
}

// The solid cells of `grid` that, moved by `shift`, are within `shape` and are
// cells that `is_solid` there.
template <typename IsSolid>
int64_t CountWithin(const VoxelGrid& grid, const Cell& shift, const Cell& shape,
                    IsSolid is_solid) {
  Cell from = {};
  Cell to = {};
  for (int i = 0; i < 3; ++i) {
    from[i] = std::max<int64_t>(0, -shift[i]);
    to[i] = std::min(grid.shape[i], shape[i] - shift[i]);
  }
  int64_t count = 0;
  for (int64_t x = from[0]; x < to[0]; ++x) {
    for (int64_t y = from[1]; y < to[1]; ++y) {
      for (int64_t z = from[2]; z < to[2]; ++z) {
        count += grid.cells[grid.IndexOf({x, y, z})] &
                 is_solid(Cell{x + shift[0], y + shift[1], z + shift[2]});
      }
    }
  }
  return count;
}

}  // namespace

absl::StatusOr<VoxelGrid> Voxelize(const Mesh& mesh, const Vec3& scale,
                                   const Quaternion& rot) {
  const auto too_large = [] {
    return absl::InvalidArgumentError(
        "the mesh is empty, not finite, or too large to voxelise; check that "
        "it is in metres");
  };
  const auto matrix = RotationMatrix(rot);
  std::vector<Vec3> vertices(mesh.vertices.size());
  for (size_t i = 0; i < vertices.size(); ++i) {
    for (int row = 0; row < 3; ++row) {
      for (int k = 0; k < 3; ++k)
        vertices[i][row] += matrix[row][k] * (scale[k] * mesh.vertices[i][k]);
    }
  }
  Extent extent;
  for (const auto& triangle : mesh.triangles) {
    for (const uint32_t index : triangle) {
      if (!std::ranges::all_of(vertices[index], [](double metres) {
            return std::abs(metres) <= kMaxMetres;
          }))
        return too_large();
      extent.Include(vertices[index]);
    }
  }
  if (mesh.triangles.empty()) return too_large();
  Voxelizer voxelizer(extent);
  if (voxelizer.cell_count() > kMaxGridCells) return too_large();
  voxelizer.Allocate();
  for (const auto& [a, b, c] : mesh.triangles) {
    voxelizer.Split({voxelizer.Mark(vertices[a]), voxelizer.Mark(vertices[b]),
                     voxelizer.Mark(vertices[c])});
    if (voxelizer.exhausted()) return too_large();
  }
  return std::move(voxelizer).Fill(/*capped=*/false);
}

RoomVoxels::RoomVoxels(const Scene& scene)
    : layers_(NearestCell(scene.ceiling_y()) - NearestCell(scene.floor_y()) +
              1) {
  const Polygon floor = FloorOf(scene);
  Extent extent;
  for (const FloorPoint& corner : floor)
    extent.Include({corner.x, 0, corner.z});
  Voxelizer voxelizer(extent);
  voxelizer.Allocate();
  const double height = scene.ceiling_y() - scene.floor_y();
  for (size_t i = 0; i < floor.size(); ++i) {
    const FloorPoint from = floor[i];
    const FloorPoint to = floor[(i + 1) % floor.size()];
    // As finely as halving would cut the diagonal of that wall.
    const double diagonal = std::hypot(to.x - from.x, to.z - from.z, height);
    int pieces = 1;
    while (diagonal / pieces > kMaxEdge) pieces *= 2;
    for (int piece = 0; piece < pieces; ++piece) {
      const double along = static_cast<double>(piece) / pieces;
      voxelizer.Mark(
          {std::lerp(from.x, to.x, along), 0, std::lerp(from.z, to.z, along)});
    }
  }
  layer_ = std::move(voxelizer).Fill(/*capped=*/true);
  // Upstream's shift, which takes the room to be centred, and then its centre.
  for (const int axis : {0, 2}) {
    const double low = extent.low[axis];
    const double high = extent.high[axis];
    shift_[axis] =
        static_cast<int64_t>(std::ceil((high - low) / kVoxelPitch)) / 2 -
        NearestCell((low + high) / 2);
  }
  shift_[1] = -static_cast<int64_t>(std::floor(scene.floor_y() / kVoxelPitch));
}

int64_t RoomVoxels::CountOutside(const VoxelGrid& grid, const Vec3& pos) const {
  Cell shift = CornerOf(grid, pos);
  for (int i = 0; i < 3; ++i) shift[i] += shift_[i];
  return std::ranges::count(grid.cells, 1) -
         CountWithin(
             grid, shift, {layer_.shape[0], layers_, layer_.shape[2]},
             [&](const Cell& cell) {
               return layer_.cells[layer_.IndexOf({cell[0], 0, cell[2]})];
             });
}

int64_t CountShared(const VoxelGrid& a, const Vec3& pos_a, const VoxelGrid& b,
                    const Vec3& pos_b) {
  Cell shift = CornerOf(a, pos_a);
  const Cell corner_b = CornerOf(b, pos_b);
  for (int i = 0; i < 3; ++i) shift[i] -= corner_b[i];
  return CountWithin(a, shift, b.shape, [&](const Cell& cell) {
    return b.cells[b.IndexOf(cell)];
  });
}

}  // namespace vla::rooms
