// Random access to the frames of MP4 files.
//
// Frames are counted in the order in which they are shown, and never found by a
// time. Packets are read straight from their offsets, so no file or demuxer
// stays open, and one decoder serves any number of files.
#ifndef VLA_WORKER_DATA_VIDEO_H_
#define VLA_WORKER_DATA_VIDEO_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "worker/data/decoder.h"

namespace vla {

// Where a file's frames are. Thread-safe.
class Video {
 public:
  // Reads only the header. Refuses a codec that there is no decoder for.
  static absl::StatusOr<std::unique_ptr<Video>> Open(const fs::path& path);

  const fs::path& path() const { return path_; }
  int height() const { return codec_->height; }
  int width() const { return codec_->width; }
  int64_t frames() const { return frames_; }
  // Frames per second, on average; NaN if there is only one frame.
  double rate() const { return rate_; }
  bool even() const { return even_; }
  std::string codec() const { return avcodec_get_name(codec_->codec_id); }
  // The frame that is shown `seconds` after the first, with a fraction between
  // two. Reads the file through if its frames are unevenly spaced.
  absl::StatusOr<double> FrameAt(double seconds) const;
  // Roughly, what those frames take in the file.
  int64_t Bytes(int64_t first, int64_t count) const;
  // Of the packets' sizes, which any new encoding changes.
  uint32_t fingerprint() const { return fingerprint_; }

 private:
  friend class VideoReader;

  struct Packet {
    int64_t offset;
    int32_t size;
    // Negative for what an edit list cuts from the start.
    int32_t frame;
    bool key;
  };

  // Mends the frame numbers where the codec stores frames out of order.
  absl::Status EnsureOrder() const;
  absl::Status ScanOrder() const;
  // The packet to start decoding at.
  size_t KeyPacketFor(int64_t frame) const;

  fs::path path_;
  AvPtr<AVCodecParameters> codec_;
  int64_t frames_ = 0;
  double rate_ = 0;
  bool even_ = true;
  uint32_t fingerprint_ = 0;

  // In the order of decoding.
  mutable std::vector<Packet> packets_;
  std::vector<uint32_t> key_packets_;
  // When each frame is shown, unless they are evenly spaced.
  mutable std::vector<double> times_;
  mutable std::once_flag order_once_;
  mutable absl::Status order_status_;
};

// Not thread-safe. Reading forwards in small steps repeats no work.
class VideoReader {
 public:
  // The view is valid until the next call. `video` outlives the reader.
  absl::StatusOr<ImageView> Read(const Video& video, int64_t frame);
  // A hash of the packets that Read() would decode, and of its decoder. Nothing
  // if they cannot be read.
  std::optional<ContentKey> KeyOf(const Video& video, int64_t frame);

 private:
  absl::StatusOr<ImageView> Decode(const Video& video, int64_t frame);
  absl::Status SendNextPacket(const Video& video, const FileReader& file);

  Decoder decoder_;
  // Where the decoder is, unless the last call failed.
  const Video* video_ = nullptr;
  size_t next_packet_ = 0;
  int64_t last_frame_ = 0;

  // For each packet from a key one on, the hash of those up to it.
  const Video* hashed_video_ = nullptr;
  size_t first_hashed_ = 0;
  std::vector<ContentKey> hashes_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_VIDEO_H_
