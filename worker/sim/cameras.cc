#include "worker/sim/cameras.h"

#include <algorithm>
#include <array>
#include <vector>

namespace vla {
namespace {

constexpr Color kFloor = {0.2, 0.22, 0.26};
constexpr Color kWood = {0.8, 0.74, 0.64};
constexpr Color kShadow = {0.62, 0.57, 0.49};
constexpr Color kPad = {0.15, 0.68, 0.3};
constexpr Color kMetal = {0.3, 0.32, 0.36};
constexpr std::array<Color, Tabletop::kMaxBlocks> kBlockColors = {
    {{0.9, 0.13, 0.12}, {0.13, 0.3, 0.95}, {1, 0.85, 0.05}}};

constexpr double kTableSize = 0.9;
constexpr double kFingerLength = 0.12;
constexpr double kFingerWidth = 0.022;

// Upright, and square to the table.
struct Box {
  Vec3 base;
  Vec3 size;
  Color color;
};

// A pinhole camera that is tilted down about the x axis.
struct Lens {
  Point Project(Vec3 point, int pixels) const {
    const Vec3 ray = point - position;
    const Vec3 down = {0, forward.z, -forward.y};
    const double scale = zoom / ray.Dot(forward);
    return {pixels * (0.5 + ray.x * scale),
            pixels * (0.5 + ray.Dot(down) * scale)};
  }

  Vec3 position;
  Vec3 forward;
  // The focal length, in widths of the picture.
  double zoom;
};

void Draw(const Box& box, const Lens& lens, int pixels, Canvas& canvas) {
  const Vec3 x = {box.size.x / 2, 0, 0};
  const Vec3 y = {0, box.size.y / 2, 0};
  const Vec3 z = {0, 0, box.size.z / 2};
  // From the box's centre to a face's, and from there to two of its edges.
  const auto face = [&](Vec3 out, Vec3 a, Vec3 b, double light) {
    const Vec3 middle = box.base + z + out;
    if ((lens.position - middle).Dot(out) <= 0) return;
    const std::array corners = {lens.Project(middle + a + b, pixels),
                                lens.Project(middle + a - b, pixels),
                                lens.Project(middle - a - b, pixels),
                                lens.Project(middle - a + b, pixels)};
    canvas.FillPolygon(corners, {box.color.red * light, box.color.green * light,
                                 box.color.blue * light});
  };
  for (const double side : {-1, 1}) {
    face(x * side, y, z, 0.65);
    face(y * side, x, z, 0.8);
  }
  face(z, x, y, 1);
}

// What stands on the table or hangs above it.
std::vector<Box> Objects(const Tabletop& scene, const Lens& lens) {
  constexpr double kSide = Tabletop::kBlockSize;
  std::vector<Box> boxes;
  for (const Vec3 block : scene.blocks())
    boxes.push_back({block, {kSide, kSide, kSide}, kBlockColors[boxes.size()]});
  for (const double side : {-0.5, 0.5}) {
    boxes.push_back(
        {scene.gripper() +
             Vec3{side * (scene.FingerGap() + kFingerWidth), 0, 0.01},
         {kFingerWidth, 0.04, kFingerLength},
         kMetal});
  }
  // The farthest first, so that nearer ones cover it.
  std::ranges::stable_sort(boxes, std::greater(), [&](const Box& box) {
    const Vec3 ray = box.base - lens.position;
    return ray.Dot(ray);
  });
  return boxes;
}

}  // namespace

Canvas Photograph(const Tabletop& scene, TabletopCamera camera, int size) {
  constexpr double kFilm = 1e-3;
  const Vec3 gripper = scene.gripper();
  const bool fixed = camera == TabletopCamera::kFixed;
  const Lens lens = fixed ? Lens{{0, -0.9, 1.27}, {0, 0.6, -0.8}, 1.5}
                          : Lens{gripper + Vec3{0, 0, 0.36}, {0, 0, -1}, 0.55};
  std::vector<Box> boxes = {
      {{0, 0, -0.04}, {kTableSize, kTableSize, 0.04}, kWood},
      {{gripper.x, gripper.y}, {0.07, 0.07, kFilm}, kShadow},
      {scene.pad(), {Tabletop::kPadSize, Tabletop::kPadSize, kFilm}, kPad}};
  std::ranges::copy(Objects(scene, lens), std::back_inserter(boxes));
  if (fixed) {
    const Vec3 palm = gripper + Vec3{0, 0, kFingerLength};
    boxes.push_back({palm,
                     {2 * (Tabletop::kBlockSize + kFingerWidth), 0.04, 0.02},
                     kMetal});
    boxes.push_back({palm + Vec3{0, 0, 0.02}, {0.03, 0.03, 0.8}, kMetal});
  }
  Canvas canvas(size, size, kFloor);
  for (const Box& box : boxes) Draw(box, lens, size, canvas);
  return canvas;
}

}  // namespace vla
