// Rooms from above, with +x to the right and +z down.
#ifndef VLA_WORKER_ROOMS_DRAWING_H_
#define VLA_WORKER_ROOMS_DRAWING_H_

#include <optional>
#include <span>
#include <string>

#include "worker/draw/canvas.h"
#include "worker/rooms/scene.h"

namespace vla::rooms {

struct RoomPicture {
  // Its objects are grey, its truth is outlined in green, and its request is
  // the caption. A tick shows which way each object faces.
  Example example;
  // In orange.
  std::optional<Object> added = {};
  // A last line, such as a score. Like the request, it may be any bytes.
  std::string note = {};
};

inline constexpr int kRoomPictureWidth = 400;
inline constexpr int kRoomPictureHeight = 440;
inline constexpr int kMaxRoomsOnSheet = 64;

Canvas DrawRoom(const RoomPicture& picture);

// The first kMaxRoomsOnSheet, in a grid that is about square.
Canvas DrawRoomSheet(std::span<const RoomPicture> pictures);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_DRAWING_H_
