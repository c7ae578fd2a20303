#include "worker/rooms/geometry.h"

#include <cmath>
#include <thread>

#include "tests/rooms/samples.h"
#include "worker/rooms/boxes.h"

namespace vla::rooms {
namespace {

TEST(RoomGeometryTest, MeasuresBoxes) {
  const Scene scene = NotchedRoom({CubeAt(1, 1), CubeAt(0.5, 1)});
  const Violation total = Must(Geometry().Measure(scene));
  EXPECT_NEAR(total.oob, 0.25, 1e-12);
  EXPECT_NEAR(total.mbl, 0.5, 1e-12);
  Object hanging = CubeAt(0.5, 1);
  hanging.pos[1] = 2;
  const Violation added = Must(Geometry().MeasureAdding(scene, hanging));
  EXPECT_NEAR(added.oob, 0.4, 1e-12);
  EXPECT_EQ(added.mbl, 0);
}

TEST(RoomGeometryTest, BoxesTurnAsMeshesDo) {
  // An eighth of a turn takes +x towards -z, and so away from the notch.
  Object beam = {"Beam", {2, 1, 0.1}, {0.9, 0, 0.9}, {0, 0.38268, 0, 0.92388}};
  EXPECT_EQ(BoxOutside(BoxOf(beam), NotchedRoom()), 0);
  EXPECT_LT(RotationMatrix(beam.rot)[2][0], 0);
  beam.rot[1] *= -1;
  EXPECT_GT(BoxOutside(BoxOf(beam), NotchedRoom()), 0.05);
  beam.rot = {0, 0, 1, 1};
  EXPECT_NEAR(BoxOf(beam).top, 2, 1e-12);
}

TEST(RoomGeometryTest, CountsVoxelsOnAnyThreadWithAnyCache) {
  const TempDir dir;
  WriteCubeMesh(dir.path(), "cube");
  Scene scene = NotchedRoom({CubeAt(-2, 0), CubeAt(-1.5, 0)});
  scene.objects[1].jid = "cube-(1.0)-(0.5)-(1.0)";
  for (const int64_t cache_bytes : {0, 25'000, 1 << 20}) {
    const Geometry geometry(dir.path(), cache_bytes);
    const auto measure = [&] {
      const Violation violation = Must(geometry.Measure(scene));
      EXPECT_NEAR(violation.oob / kVoxelVolume, 10 * 21 * 21, 1e-6);
      EXPECT_NEAR(violation.mbl / kVoxelVolume, 11 * 11 * 21, 1e-6);
    };
    const std::jthread other(measure);
    measure();
  }
}

TEST(RoomGeometryTest, VoxelsFollowARoomThatIsNotCentred) {
  const TempDir dir;
  WriteCubeMesh(dir.path(), "cube");
  const Geometry geometry(dir.path());
  Scene scene = NotchedRoom({CubeAt(1.01, 1.01)});
  const double centred = Must(geometry.Measure(scene)).oob;
  const auto move = [](Vec3& p) { p = {p[0] + 5, p[1] + 1, p[2] - 3}; };
  std::ranges::for_each(scene.bounds_top, move);
  std::ranges::for_each(scene.bounds_bottom, move);
  move(scene.objects[0].pos);
  EXPECT_EQ(Must(geometry.Measure(scene)).oob, centred);
}

TEST(RoomGeometryTest, ABadMeshIsAnError) {
  const TempDir dir;
  const auto error = [&](const std::string& jid) {
    Object object = CubeAt(2, 0);
    object.jid = jid;
    return ErrorOf(Geometry(dir.path()).MeasureAdding(NotchedRoom(), object));
  };
  EXPECT_THAT(error("cube"), HasSubstr("there is no mesh at"));
  EXPECT_THAT(error("../cube"), HasSubstr("give the name of a folder"));
  Write(dir / "stl/raw_model.glb",
        "solid a\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\n"
        "vertex 0 1 0\nendloop\nendfacet\nendsolid a\n");
  EXPECT_THAT(error("stl"), HasSubstr("as glTF 2"));
  const fs::path cube = WriteCubeMesh(dir.path(), "cube");
  EXPECT_THAT(error("cube-(90)-(90)-(90)"), HasSubstr("in metres"));
  EXPECT_THAT(error("cube-(nan)-(1)-(1)"), HasSubstr("not finite"));
  test::Replace(cube, "\"count\": 36", "\"count\": 3600");
  EXPECT_THAT(error("cube"), HasSubstr("as glTF 2"));
}

}  // namespace
}  // namespace vla::rooms
