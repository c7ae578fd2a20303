// Runs the rooms library for tests/interop/test_rooms.py: one JSON request on
// standard input, and the answer on standard output.
#include <cstdlib>
#include <iostream>

#include "worker/rooms/drawing.h"
#include "worker/rooms/examples.h"
#include "worker/rooms/generator.h"
#include "worker/rooms/geometry.h"
#include "worker/rooms/prompt.h"
#include "worker/rooms/python_json.h"
#include "worker/rooms/scene_file.h"

namespace vla::rooms {
namespace {

using Json = nlohmann::ordered_json;

void OrExit(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

template <typename T>
T OrExit(absl::StatusOr<T> result) {
  OrExit(result.status());
  return *std::move(result);
}

Json Describe(const Example& example) {
  return {UserText(example), AnswerText(*example.truth)};
}

Json RunDump(const Json& request) {
  Json texts;
  for (const Json& value : request.at("values"))
    texts.push_back(PythonJson(value, request.at("indent")));
  return texts;
}

// Each scene's OOB and MBL, and then what its last object adds to them.
Json RunMeasure(const Json& request) {
  const Geometry geometry(request.value("meshes", ""));
  Json rows;
  for (const Json& json : request.at("scenes")) {
    Scene scene = OrExit(ParseScene(json.dump()));
    const Violation total = OrExit(geometry.Measure(scene));
    const Object last = scene.objects.back();
    scene.objects.pop_back();
    const Violation delta = OrExit(geometry.MeasureAdding(scene, last));
    rows.push_back({total.oob, total.mbl, delta.oob, delta.mbl});
  }
  return rows;
}

Json RunVoxelize(const Json& request) {
  Json grids;
  for (const Json& item : request.at("items")) {
    const Mesh mesh = OrExit(ReadMesh(item.at("path").get<std::string>()));
    const VoxelGrid grid = OrExit(Voxelize(mesh, {1, 1, 1}, item.at("rot")));
    std::string cells;
    for (const uint8_t cell : grid.cells) cells += cell ? '1' : '0';
    grids.push_back({{"shape", grid.shape}, {"cells", cells}});
  }
  return grids;
}

// With "picture", also draws an example of each of the first rooms.
Json RunOpen(const Json& request) {
  const fs::path folder = request.at("folder").get<std::string>();
  if (request.contains("generate"))
    OrExit(WriteRooms(GenerateRooms(request["generate"], 1), folder));
  const Collection collection = OrExit(OpenCollection(folder));
  const Catalogue catalogue = OrExit(OpenCatalogue({folder}, collection));
  Json answer;
  if (request.value("embeddings", false))
    answer["embeddings"] = catalogue.embeddings;
  for (const Asset& asset : catalogue.assets)
    answer["assets"].push_back({asset.jid, asset.desc, asset.size});
  std::vector<RoomPicture> pictures;
  for (const Room& room : collection.rooms) {
    answer["splits"][SplitName(room.split)].push_back(room.name);
    for (const auto& [seed, example] : room.frozen)
      answer["frozen"][room.name][absl::StrCat(seed)] = Describe(example);
    if (!request.contains("picture") || pictures.size() == 16) continue;
    const Example example =
        DrawExample(room.scene, catalogue, {.augment = true}, pictures.size());
    Object moved = *example.truth;
    moved.pos[0] += 0.4;
    pictures.push_back({example, moved, room.name});
  }
  if (!pictures.empty())
    OrExit(DrawRoomSheet(pictures).WritePng(
        request["picture"].get<std::string>()));
  return answer;
}

Json Run(const Json& request) {
  if (request.contains("values")) return RunDump(request);
  if (request.contains("scenes")) return RunMeasure(request);
  return request.contains("items") ? RunVoxelize(request) : RunOpen(request);
}

}  // namespace
}  // namespace vla::rooms

int main() {
  std::cout << vla::rooms::Run(nlohmann::ordered_json::parse(std::cin));
}
