#include "worker/rooms/generator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "worker/rooms/boxes.h"
#include "worker/rooms/choice.h"
#include "worker/rooms/python_json.h"
#include "worker/rooms/rounding.h"
#include "worker/rooms/scene_file.h"

namespace vla::rooms {
namespace {

struct Furniture {
  std::string_view kind;
  // What people call it for short.
  std::string_view noun;
  Vec3 size;
  std::array<std::string_view, 2> finishes;
};

// A room has the first of its list, and some of the others.
constexpr auto kBedroomFurniture = std::to_array<Furniture>({
    {"double bed", "bed", {1.6, 1.0, 2.0}, {"Oak", "White"}},
    {"wardrobe", "wardrobe", {1.2, 2.0, 0.6}, {"Oak", "White"}},
    {"nightstand", "nightstand", {0.4, 0.5, 0.4}, {"Oak", "White"}},
    {"writing desk", "desk", {1.2, 0.8, 0.6}, {"Oak", "Black"}},
});
constexpr auto kLivingRoomFurniture = std::to_array<Furniture>({
    {"fabric sofa", "sofa", {2.0, 0.8, 0.8}, {"Grey", "Blue"}},
    {"armchair", "chair", {0.8, 0.8, 0.8}, {"Grey", "Blue"}},
    {"bookcase", "bookcase", {0.8, 1.8, 0.4}, {"Oak", "White"}},
    {"floor lamp", "lamp", {0.4, 1.6, 0.4}, {"Black", "White"}},
});

constexpr double kCeilingHeight = 2.6;
// Between the places along a wall.
constexpr double kPlaceStep = 0.5;
// The share of objects that are put down without a look at the others.
constexpr double kCarelessShare = 0.05;

Asset AssetOf(const Furniture& furniture, std::string_view finish) {
  const std::string desc = absl::StrCat(finish, " ", furniture.kind);
  return {absl::StrReplaceAll(absl::AsciiStrToLower(desc), {{" ", "-"}}), desc,
          furniture.size};
}

void AddToCatalogue(const Furniture& furniture, Catalogue& catalogue) {
  for (const std::string_view finish : furniture.finishes) {
    const Asset asset = AssetOf(furniture, finish);
    catalogue.assets.push_back(asset);
    catalogue.simple_descs[asset.desc] = furniture.kind;
    const std::string quality = absl::AsciiStrToLower(finish) + " ";
    std::vector<std::string>& prompts = catalogue.prompts[asset.jid];
    prompts = {absl::StrCat(quality, furniture.kind),
               std::string(furniture.kind)};
    if (furniture.noun == furniture.kind) continue;
    prompts.push_back(absl::StrCat(quality, furniture.noun));
    prompts.emplace_back(furniture.noun);
  }
}

// With a positive area. A third lack a square metre at one corner.
Polygon DrawFloor(RandomStream& random) {
  const double x = OneOf(std::array{1.5, 2.0, 2.5}, random);
  const double z = OneOf(std::array{1.5, 2.0}, random);
  Polygon floor = {{-x, -z}, {x, -z}, {x, z}, {-x, z}};
  if (Below(3, random) > 0) return floor;
  const int64_t cut = Below(4, random);
  const FloorPoint corner = floor[cut];
  const FloorPoint inner = {corner.x - std::copysign(1, corner.x),
                            corner.z - std::copysign(1, corner.z)};
  std::array<FloorPoint, 3> notch = {
      {{corner.x, inner.z}, inner, {inner.x, corner.z}}};
  if (cut % 2 == 1) std::ranges::reverse(notch);
  floor.insert(floor.erase(floor.begin() + cut), notch.begin(), notch.end());
  return floor;
}

// Its back to a wall, wherever it is wholly on the floor.
std::vector<Object> PlacesFor(const Asset& asset, const Polygon& floor) {
  constexpr double kHalfRoot = 0.70711;
  std::vector<Object> places;
  for (size_t i = 0; i < floor.size(); ++i) {
    const FloorPoint from = floor[i];
    const FloorPoint to = floor[(i + 1) % floor.size()];
    const double length = std::hypot(to.x - from.x, to.z - from.z);
    const FloorPoint along = {(to.x - from.x) / length,
                              (to.z - from.z) / length};
    const FloorPoint facing = {-along.z, along.x};
    Object object = {.desc = asset.desc, .size = asset.size, .jid = asset.jid};
    if (facing.z < 0) object.rot = {0, 1, 0, 0};
    if (facing.x != 0) object.rot = {0, facing.x * kHalfRoot, 0, kHalfRoot};
    for (int step = 1; step * kPlaceStep < length; ++step) {
      const double on = step * kPlaceStep;
      const double off = asset.size[2] / 2;
      object.pos = {RoundLength(from.x + on * along.x + off * facing.x), 0,
                    RoundLength(from.z + on * along.z + off * facing.z)};
      if (AreaOutside(BoxOf(object), floor) < 1e-9) places.push_back(object);
    }
  }
  return places;
}

Scene DrawScene(RandomStream& random) {
  const bool bedroom = Below(2, random) == 0;
  Scene scene = {.room_type = bedroom ? "bedroom" : "livingroom"};
  const Polygon floor = DrawFloor(random);
  for (const FloorPoint& corner : floor) {
    scene.bounds_top.push_back({corner.x, kCeilingHeight, corner.z});
    scene.bounds_bottom.push_back({corner.x, 0, corner.z});
  }
  const auto& list = bedroom ? kBedroomFurniture : kLivingRoomFurniture;
  std::vector<Furniture> chosen(list.begin() + 1, list.end());
  Shuffle(chosen, random);
  chosen.resize(1 + Below(3, random));
  chosen.insert(chosen.begin(), list[0]);
  for (const Furniture& furniture : chosen) {
    std::vector<Object> places =
        PlacesFor(AssetOf(furniture, OneOf(furniture.finishes, random)), floor);
    const auto is_taken = [&](const Object& place) {
      return std::ranges::any_of(scene.objects, [&](const Object& other) {
        return BoxOverlap(BoxOf(place), BoxOf(other)) > 0;
      });
    };
    if (random.Uniform() >= kCarelessShare) std::erase_if(places, is_taken);
    if (!places.empty()) scene.objects.push_back(OneOf(places, random));
  }
  return scene;
}

absl::Status WriteJson(const fs::path& path,
                       const nlohmann::ordered_json& json) {
  VLA_ASSIGN_OR_RETURN(FileWriter file, FileWriter::Create(path));
  VLA_RETURN_IF_ERROR(file.Append(PythonJson(json) + "\n"));
  return file.Sync();
}

absl::Status WriteCollection(const Collection& collection,
                             const fs::path& folder) {
  VLA_RETURN_IF_ERROR(MakeFolders(folder / "scenes"));
  VLA_RETURN_IF_ERROR(MakeFolders(folder / "splits"));
  std::map<std::string, nlohmann::ordered_json> splits;
  for (const Room& room : collection.rooms) {
    VLA_RETURN_IF_ERROR(
        WriteJson(folder / "scenes" / room.name, ToJson(room.scene)));
    for (const std::string& type : {std::string("all"), room.scene.room_type})
      splits[type][SplitName(room.split)].push_back(room.name);
  }
  for (const auto& [type, json] : splits) {
    VLA_RETURN_IF_ERROR(
        WriteJson(folder / "splits" / (type + "_splits.json"), json));
  }
  return absl::OkStatus();
}

}  // namespace

GeneratedRooms GenerateRooms(int64_t count, uint64_t seed) {
  GeneratedRooms generated;
  for (const auto& list : {kBedroomFurniture, kLivingRoomFurniture}) {
    for (const Furniture& furniture : list)
      AddToCatalogue(furniture, generated.catalogue);
  }
  std::ranges::sort(generated.catalogue.assets, {}, &Asset::jid);
  for (int64_t i = 0; i < count; ++i) {
    RandomStream random(
        DeriveSeed("generated room", {seed, static_cast<uint64_t>(i)}));
    Room room = {.name = absl::StrFormat("room-%06d.json", i),
                 .scene = DrawScene(random)};
    if (i % 10 == 1) room.split = Split::kValidation;
    if (i % 10 == 2) room.split = Split::kTest;
    generated.collection.rooms.push_back(std::move(room));
  }
  return generated;
}

absl::Status WriteRooms(const GeneratedRooms& rooms, const fs::path& folder) {
  return WriteFolderAtomically(folder, [&](const fs::path& draft) {
    VLA_RETURN_IF_ERROR(WriteCollection(rooms.collection, draft));
    const Catalogue& catalogue = rooms.catalogue;
    auto assets = nlohmann::ordered_json::object();
    for (const Asset& asset : catalogue.assets)
      assets[asset.jid] = {{"summary", asset.desc}, {"size", asset.size}};
    const std::string stem = draft / kCatalogueStem;
    VLA_RETURN_IF_ERROR(WriteJson(stem + ".json", assets));
    VLA_RETURN_IF_ERROR(WriteJson(stem + "_prompts.json", catalogue.prompts));
    return WriteJson(stem + "_simple_descs.json", catalogue.simple_descs);
  });
}

}  // namespace vla::rooms
