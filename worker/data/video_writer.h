#ifndef VLA_WORKER_DATA_VIDEO_WRITER_H_
#define VLA_WORKER_DATA_VIDEO_WRITER_H_

#include <cstdint>
#include <memory>
#include <span>

#include "common/base/files.h"
#include "worker/data/ffmpeg.h"

namespace vla {

// Encodes pictures as H.264 in an MP4 file, which browsers and LeRobot both
// read. Errors name the file. Not thread-safe.
class VideoWriter {
 public:
  struct Format {
    // Both even.
    int height;
    int width;
    int fps;
    // Few make random access fast, and many make the file small.
    int frames_per_key_frame;
  };

  static absl::StatusOr<VideoWriter> Create(const fs::path& path,
                                            const Format& format);

  // Row by row, with no gaps.
  absl::Status Add(std::span<const uint8_t> rgb);
  // Only after this is the file whole, and safe on disk.
  absl::Status Finish();

 private:
  struct Closer {
    void operator()(AVFormatContext* output) const;
  };

  VideoWriter() = default;
  absl::Status Open(const Format& format);
  // Null drains the encoder.
  absl::Status Encode(const AVFrame* frame);
  absl::Status Check(int result) const;

  fs::path path_;
  std::unique_ptr<AVFormatContext, Closer> output_;
  AvPtr<AVCodecContext> codec_;
  AvPtr<SwsContext> converter_;
  AvPtr<AVFrame> frame_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_VIDEO_WRITER_H_
