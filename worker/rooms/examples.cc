#include "worker/rooms/examples.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "worker/rooms/boxes.h"
#include "worker/rooms/choice.h"
#include "worker/rooms/rounding.h"

namespace vla::rooms {
namespace {

void ForEachObject(Example& example, absl::FunctionRef<void(Object&)> change) {
  for (Object& object : example.scene.objects) change(object);
  if (example.truth) change(*example.truth);
}

Vec3 TurnedPoint(Vec3 point, int quarters) {
  for (int i = 0; i < quarters; ++i) point = {point[2], point[1], -point[0]};
  for (double& part : point) part = RoundLength(part);
  return point;
}

Quaternion TurnedRotation(const Quaternion& rot, int quarters) {
  const double s = std::sin(quarters * std::numbers::pi / 4);
  const double c = std::cos(quarters * std::numbers::pi / 4);
  const auto [x, y, z, w] = Normalized(rot);
  Quaternion turned = {c * x + s * z, c * y + s * w, c * z - s * x,
                       c * w - s * y};
  // q and -q are one turn, which the model should see in one spelling.
  const double leading = RoundRotation(turned[3]) != 0 ? turned[3] : turned[1];
  for (double& part : turned) part = RoundRotation(leading < 0 ? -part : part);
  return turned;
}

void Jitter(const Polygon& floor, double most, RandomStream& random,
            Object& object) {
  constexpr int kTries = 10;
  const auto moved = [&](double length) {
    return RoundLength(length + most * (2 * random.Uniform() - 1));
  };
  for (int i = 0; i < kTries; ++i) {
    Object tried = object;
    for (const int axis : {0, 2}) {
      tried.pos[axis] = moved(object.pos[axis]);
      tried.size[axis] = moved(object.size[axis]);
    }
    if (tried.size[0] > 0 && tried.size[2] > 0 &&
        AreaOutside(BoxOf(tried), floor) < 1e-9) {
      object = std::move(tried);
      return;
    }
  }
}

Example Augmented(Example example, double jitter, RandomStream& random) {
  example = Turned(std::move(example), static_cast<int>(Below(4, random)));
  Scene& scene = example.scene;
  const int64_t first = Below(std::ssize(scene.bounds_top), random);
  std::ranges::rotate(scene.bounds_top, scene.bounds_top.begin() + first);
  std::ranges::rotate(scene.bounds_bottom, scene.bounds_bottom.begin() + first);
  if (jitter > 0) {
    const Polygon floor = FloorOf(scene);
    ForEachObject(example, [&](Object& object) {
      Jitter(floor, jitter, random, object);
    });
  }
  return example;
}

}  // namespace

Example DrawExample(const Scene& scene, const Catalogue& catalogue,
                    const ExampleOptions& options, uint64_t seed) {
  RandomStream random(DeriveSeed("room example", {seed}));
  Example example = {scene};
  std::vector<Object>& objects = example.scene.objects;
  Shuffle(objects, random);
  const double style = random.Uniform();
  if (style < 0.1 || objects.size() == 1) {
    objects.resize(1);
  } else if (style >= 0.2) {
    objects.resize(2 + Below(std::ssize(objects) - 1, random));
  }
  example.truth = std::move(objects.back());
  objects.pop_back();
  example.request = catalogue.DrawRequest(*example.truth, random);
  if (options.augment && random.Uniform() < 0.85)
    example = Augmented(std::move(example), options.jitter, random);
  if (options.simple_descriptions)
    example = WithSimpleDescriptions(std::move(example), catalogue);
  return example;
}

absl::StatusOr<Example> DrawFittingExample(const Scene& scene,
                                           const Catalogue& catalogue,
                                           const ExampleOptions& options,
                                           uint64_t seed, Fits fits) {
  Example example = DrawExample(scene, catalogue, options, seed);
  for (uint64_t redraw = 0; redraw < kMaxRedraws; ++redraw) {
    if (fits(example)) return example;
    example = DrawExample(scene, catalogue, options,
                          DeriveSeed("room redraw", {seed, redraw}));
  }
  return Shortened(std::move(example), fits);
}

absl::StatusOr<Example> Shortened(Example example, Fits fits) {
  if (fits(example)) return example;
  const std::vector<Object> all = example.scene.objects;
  const auto keep = [&](int64_t count) {
    example.scene.objects.assign(all.begin(), all.begin() + count);
  };
  int64_t fitting = -1;
  for (int64_t too_many = std::ssize(all); fitting + 1 < too_many;) {
    const int64_t count = (fitting + too_many) / 2;
    keep(count);
    (fits(example) ? fitting : too_many) = count;
  }
  if (fitting < 0) {
    return absl::OutOfRangeError(absl::StrCat(
        "the example is too long even with an empty room, which has ",
        example.scene.bounds_top.size(),
        " corners; allow more tokens, or shorten the system text"));
  }
  keep(fitting);
  return example;
}

Example WithSimpleDescriptions(Example example, const Catalogue& catalogue) {
  ForEachObject(example, [&](Object& object) {
    object.desc = catalogue.SimpleDescription(object.desc);
  });
  return example;
}

Example Turned(Example example, int quarter_turns) {
  const int quarters = (quarter_turns % 4 + 4) % 4;
  for (auto* bounds :
       {&example.scene.bounds_top, &example.scene.bounds_bottom}) {
    for (Vec3& corner : *bounds) corner = TurnedPoint(corner, quarters);
  }
  ForEachObject(example, [&](Object& object) {
    object.pos = TurnedPoint(object.pos, quarters);
    object.rot = TurnedRotation(object.rot, quarters);
  });
  return example;
}

}  // namespace vla::rooms
