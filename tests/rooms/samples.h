// Rooms and meshes for the tests of worker/rooms.
#ifndef VLA_TESTS_ROOMS_SAMPLES_H_
#define VLA_TESTS_ROOMS_SAMPLES_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/substitute.h"
#include "tests/support/testing.h"
#include "worker/rooms/scene.h"

namespace vla::rooms {

using test::AllOf;
using test::ElementsAre;
using test::ErrorOf;
using test::HasSubstr;
using test::Must;
using test::TempDir;
using test::Write;

// 4 m square and 2.6 m high, less the square metre at the largest x and z.
inline Scene NotchedRoom(std::vector<Object> objects = {}) {
  Scene scene = {.room_type = "bedroom", .objects = std::move(objects)};
  for (const auto& [x, z] : std::vector<std::pair<double, double>>{
           {-2, -2}, {2, -2}, {2, 1}, {1, 1}, {1, 2}, {-2, 2}}) {
    scene.bounds_top.push_back({x, 2.6, z});
    scene.bounds_bottom.push_back({x, 0, z});
  }
  return scene;
}

inline Object CubeAt(double x, double z) {
  return {
      .desc = "Oak cube", .size = {1, 1, 1}, .pos = {x, 0, z}, .jid = "cube"};
}

// Writes `folder`/`jid`/raw_model.gltf: a closed cube of 1 m.
inline fs::path WriteCubeMesh(const fs::path& folder, const std::string& jid) {
  std::vector<float> numbers;
  for (const char corner :
       std::string("013032467475045051237276026064157173")) {
    for (const int bit : {4, 2, 1}) numbers.push_back(corner & bit ? 1 : 0);
  }
  const std::string_view bytes(reinterpret_cast<const char*>(numbers.data()),
                               numbers.size() * sizeof(float));
  return Write(folder / jid / "raw_model.gltf",
               absl::Substitute(R"({"asset": {"version": "2.0"}, "scene": 0,
    "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}],
    "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
    "accessors": [{"bufferView": 0, "componentType": 5126, "count": 36, "type": "VEC3"}],
    "bufferViews": [{"buffer": 0, "byteLength": $0}],
    "buffers": [{"byteLength": $0, "uri": "data:application/octet-stream;base64,$1"}]})",
                                bytes.size(), absl::Base64Escape(bytes)));
}

}  // namespace vla::rooms

#endif  // VLA_TESTS_ROOMS_SAMPLES_H_
