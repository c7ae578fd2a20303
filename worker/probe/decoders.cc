#include "worker/probe/decoders.h"

#include <sys/mman.h>

#include <cstdlib>
#include <string_view>

#include "codec_samples.h"
#include "worker/data/jpeg_decoder.h"
#include "worker/data/video.h"

namespace vla {
namespace {

// As samples/make.sh makes them: frame 0 is red, 1 green and 2 blue.
constexpr int kSampleSide = 64;
constexpr int kSampleFrames = 3;
constexpr int kLevelTolerance = 8;

absl::Status CheckPixels(const absl::StatusOr<ImageView>& image, int frame) {
  VLA_RETURN_IF_ERROR(image.status());
  if (image->height != kSampleSide || image->width != kSampleSide)
    return absl::DataLossError("the picture has the wrong size");
  for (int y = 0; y < kSampleSide; ++y) {
    for (int i = 0; i < 3 * kSampleSide; ++i) {
      const int level = image->pixels[y * image->bytes_per_row + i];
      if (std::abs(level - (i % 3 == frame ? 255 : 0)) > kLevelTolerance) {
        return absl::DataLossError(
            absl::StrCat("frame ", frame, " has the wrong colours"));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckVideo(std::string_view file) {
  // In memory, so that a bad disk is not blamed on a codec.
  const Descriptor memory(memfd_create("sample.mp4", MFD_CLOEXEC));
  if (write(memory.get(), file.data(), file.size()) != std::ssize(file))
    return FileError("write", "a sample");
  VLA_ASSIGN_OR_RETURN(const auto video, Video::Open(absl::StrCat(
                                             "/proc/self/fd/", memory.get())));
  if (video->frames() != kSampleFrames)
    return absl::DataLossError("the video has the wrong length");
  VideoReader reader;
  for (int frame = 0; frame < kSampleFrames; ++frame)
    VLA_RETURN_IF_ERROR(CheckPixels(reader.Read(*video, frame), frame));
  return absl::OkStatus();
}

absl::Status CheckJpeg(std::string_view file) {
  // LeRobot's pictures go through the first, and CALVIN's through the second.
  VLA_RETURN_IF_ERROR(CheckPixels(Decoder().DecodePicture(file), 0));
  return CheckPixels(JpegDecoder().Decode(file), 0);
}

}  // namespace

Record ProbeDecoders() {
  const auto error = [](const absl::Status& status) {
    return status.ok() ? Record() : Record(status.message());
  };
  return {
      {"AV1", error(CheckVideo(samples::av1_mp4))},
      {"H.264", error(CheckVideo(samples::h264_mp4))},
      {"HEVC", error(CheckVideo(samples::hevc_mp4))},
      {"MPEG-4", error(CheckVideo(samples::mpeg4_mp4))},
      {"PNG", error(CheckPixels(Decoder().DecodePicture(samples::red_png), 0))},
      {"JPEG", error(CheckJpeg(samples::red_jpg))}};
}

}  // namespace vla
