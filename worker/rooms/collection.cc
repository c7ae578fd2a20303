#include "worker/rooms/collection.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <system_error>
#include <utility>

#include "common/base/random.h"
#include "common/base/text.h"
#include "worker/rooms/catalogue.h"
#include "worker/rooms/checksum.h"
#include "worker/rooms/scene_file.h"
#include "worker/rooms/split_file.h"

namespace vla::rooms {
namespace {

void SumObject(const Object& object, Checksum& sum) {
  sum.AddText(object.desc);
  sum.AddText(object.jid);
  sum.AddNumbers(object.size);
  sum.AddNumbers(object.pos);
  sum.AddNumbers(object.rot);
}

void SumScene(const Scene& scene, Checksum& sum) {
  sum.AddText(scene.room_type);
  sum.AddCount(scene.bounds_top.size());
  for (const Vec3& corner : scene.bounds_top) sum.AddNumbers(corner);
  for (const Vec3& corner : scene.bounds_bottom) sum.AddNumbers(corner);
  sum.AddCount(scene.objects.size());
  for (const Object& object : scene.objects) SumObject(object, sum);
}

std::optional<fs::path> FindSplitFile(const fs::path& folder,
                                      std::string_view type) {
  for (const char* ending : {"_splits.pkl", "_splits.json"}) {
    fs::path path = folder / "splits" / absl::StrCat(type, ending);
    if (Exists(path)) return path;
  }
  return std::nullopt;
}

absl::StatusOr<std::map<std::string, Room>> ListRooms(const fs::path& folder) {
  std::map<std::string, Room> rooms;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    if (name.ends_with(".json") && !name.starts_with('.') &&
        !name.starts_with(kCatalogueStem))
      rooms.emplace(name, Room{name});
  }
  if (!error) return rooms;
  return absl::NotFoundError(absl::StrCat("cannot list ", folder.string(), ": ",
                                          error.message(),
                                          "; name a folder of scene files"));
}

void HoldOut(const CollectionOptions& options, std::vector<Room>& rooms) {
  std::vector<std::pair<uint64_t, size_t>> order;
  order.reserve(rooms.size());
  for (size_t i = 0; i < rooms.size(); ++i)
    order.emplace_back(DeriveSeed(rooms[i].name, {0}), i);
  std::ranges::sort(order);
  const auto take = [&](Split split, double fraction) {
    const double wanted = fraction * static_cast<double>(rooms.size());
    int64_t count = std::max<int64_t>(std::llround(wanted), fraction > 0);
    for (; count > 0 && order.size() > 1; --count, order.pop_back())
      rooms[order.back().second].split = split;
  };
  take(Split::kValidation, options.validation_fraction);
  take(Split::kTest, options.test_fraction);
}

absl::Status CheckCollectionOptions(const CollectionOptions& options) {
  if (!IsIdentifier(options.room_type)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(options.room_type),
                     " is no room type; give all, or one such as bedroom"));
  }
  if (options.validation_fraction >= 0 && options.test_fraction >= 0 &&
      options.validation_fraction + options.test_fraction < 1)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the shares of scenes to hold out must be 0 or more, and below 1 in sum");
}

}  // namespace

std::string_view SplitName(Split split) {
  if (split == Split::kTrain) return "train";
  return split == Split::kValidation ? "val" : "test";
}

std::vector<int64_t> Collection::IndicesOf(Split split) const {
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < std::ssize(rooms); ++i) {
    if (rooms[i].split == split) indices.push_back(i);
  }
  return indices;
}

uint32_t Collection::Fingerprint() const {
  Checksum sum;
  for (const Room& room : rooms) {
    sum.AddText(room.name);
    sum.AddText(SplitName(room.split));
    SumScene(room.scene, sum);
    sum.AddCount(room.frozen.size());
    for (const auto& [seed, example] : room.frozen) {
      sum.AddCount(seed);
      sum.AddText(example.request);
      SumScene(example.scene, sum);
      SumObject(example.truth.value_or(Object()), sum);
    }
  }
  return sum.value();
}

absl::StatusOr<Collection> OpenCollection(const fs::path& folder,
                                          const CollectionOptions& options) {
  VLA_RETURN_IF_ERROR(CheckCollectionOptions(options));
  const fs::path scenes =
      Exists(folder / "scenes") ? folder / "scenes" : folder;
  std::optional<fs::path> splits = FindSplitFile(folder, options.room_type);
  // A type's own split file decides what belongs to it.
  const bool filter = !splits && options.room_type != "all";
  if (!splits) splits = FindSplitFile(folder, "all");
  if (!splits && Exists(folder / "splits")) {
    return absl::NotFoundError(absl::StrCat(
        (folder / "splits").string(), " has no ", options.room_type,
        "_splits.pkl or .json; add it, or choose a room type that has one"));
  }
  VLA_ASSIGN_OR_RETURN(auto rooms,
                       splits ? ReadSplitFile(*splits) : ListRooms(scenes));

  Collection collection;
  for (auto& [name, room] : rooms) {
    if (splits && !Exists(scenes / name)) {
      return absl::NotFoundError(absl::StrCat(
          splits->string(), " names ", Quoted(name), ", which is not in ",
          scenes.string(), "; add the file, or remove its name"));
    }
    VLA_ASSIGN_OR_RETURN(room.scene, ReadScene(scenes / name));
    if (filter && room.scene.room_type != options.room_type) continue;
    if (room.scene.objects.empty()) {
      ++collection.empty_scenes;
    } else {
      collection.rooms.push_back(std::move(room));
    }
  }
  if (collection.rooms.empty()) {
    return absl::NotFoundError(
        absl::StrCat(scenes.string(), " has no scene with an object",
                     filter ? " and the room_type " + options.room_type : "",
                     " among ", Counted(std::ssize(rooms), "JSON file"),
                     "; name another folder", filter ? " or room type" : ""));
  }
  if (!splits) HoldOut(options, collection.rooms);
  return collection;
}

}  // namespace vla::rooms
