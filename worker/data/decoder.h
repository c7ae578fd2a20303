#ifndef VLA_WORKER_DATA_DECODER_H_
#define VLA_WORKER_DATA_DECODER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/base/content_cache.h"
#include "worker/data/ffmpeg.h"
#include "worker/data/image.h"

namespace vla {

absl::StatusOr<const AVCodec*> FindDecoder(AVCodecID codec);

// Of all that decides a Decoder's pixels but for its packets: of the libraries
// alone, and of those with a stream's parameters.
ContentKey DecoderKey();
ContentKey DecoderKey(const AVCodecParameters& parameters);

// Turns packets into RGB pictures, on the calling thread alone. Not
// thread-safe.
class Decoder {
 public:
  Decoder();

  // Forgets the packets so far. The codec is opened anew only if it differs.
  absl::Status Reset(const AVCodecParameters& parameters);

  // Room for the next packet's bytes. `number` comes back with its frame.
  absl::StatusOr<std::span<char>> NewPacket(int size, int64_t number, bool key);
  absl::Status SendPacket();
  // Makes the codec give up the frames that it holds back.
  absl::Status SendEnd();

  // The next frame's number; nothing if it needs another packet first.
  absl::StatusOr<std::optional<int64_t>> Receive();
  // The frame last received, valid until the next call.
  absl::StatusOr<ImageView> ToRgb();

  // Decodes a whole PNG or JPEG file.
  absl::StatusOr<ImageView> DecodePicture(std::string_view file);

 private:
  AvPtr<AVCodecParameters> parameters_;
  AvPtr<AVCodecContext> codec_;
  AvPtr<AVPacket> packet_;
  AvPtr<AVFrame> frame_;
  AvPtr<AVFrame> rgb_;
  AvPtr<SwsContext> converter_;
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_DECODER_H_
