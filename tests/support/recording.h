// Writes small LeRobot data sets in which every value and picture tells which
// episode and frame it belongs to.
#ifndef VLA_TESTS_SUPPORT_RECORDING_H_
#define VLA_TESTS_SUPPORT_RECORDING_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "worker/data/image.h"
#include "worker/data/records.h"

namespace vla::test {

inline constexpr char kCamera[] = "observation.images.top";
inline constexpr int kFps = 10;
inline constexpr int kFrameHeight = 48;
inline constexpr int kFrameWidth = 64;

// What a picture shows.
inline constexpr int kBlack = -1;
inline int Stamp(int64_t episode, int64_t frame) {
  return static_cast<int>(episode * 64 + frame);
}

struct Recording {
  std::string version = "v2.1";
  std::vector<int> lengths = {9, 14, 6};
  // By camera: an FFmpeg encoder. With "png" the pictures go into Parquet.
  std::map<std::string, std::string> cameras = {{kCamera, "mpeg4"}};
  // Added to the timestamp of each frame, times its number.
  double drift = 0;
  // Version 3: added to each from_timestamp.
  double clip_error = 0;
  // Frames that each video has beyond its rows.
  int extra_frames = 0;
  // Of the rows: a recording that was trimmed without its video.
  int first_frame_index = 0;
  // The action's last element. The default is constant.
  std::function<float(int episode, int frame)> gripper = [](int, int) {
    return 7.0F;
  };
  // The episodes have these instructions in turn.
  std::vector<std::string> tasks = {};
  std::function<int(int episode, int frame)> stamp = Stamp;

  // Last changes before writing: to a row, to the rows of a data file, to an
  // entry of the episode list, and to meta/info.json.
  std::function<void(int episode, int frame, Record&)> edit_row = {};
  std::function<void(std::vector<Record>&)> edit_file = {};
  std::function<void(int episode, Record&)> edit_entry = {};
  std::function<void(Record&)> edit_info = {};
};

// observation.state is [episode, frame], and action [episode, frame, gripper].
// Version 3 has one data file, and two episodes in each video file.
// Returns `root`.
fs::path WriteRecording(const fs::path& root, const Recording& recording = {});

// A Parquet file of several row groups, with the types of the rows' values.
void WriteTable(const fs::path& path, const std::vector<Record>& rows);

// Survives lossy encoding and resizing.
int ReadStamp(const ImageView& image);

// The CRC of each RGB frame, by FFmpeg's ordinary loop from start to end.
std::vector<uint32_t> DecodeFrontToBack(const fs::path& video);
uint32_t PixelCrc(const ImageView& image);

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_RECORDING_H_
