#include "worker/data/video.h"

#include <numeric>

#include "tests/support/pictures.h"
#include "tests/support/recording.h"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

std::vector<int> Stamps(int count) {
  std::vector<int> stamps(count);
  std::iota(stamps.begin(), stamps.end(), 0);
  return stamps;
}

TEST(VideoTest, CountsFramesFromWhereAnEditListStarts) {
  const TempDir dir;
  for (const char* encoder : {"libaom-av1", "libopenh264", "mpeg4"}) {
    for (const int cut : {2, 10}) {
      SCOPED_TRACE(absl::StrCat(encoder, ", cut by ", cut));
      WriteVideo(dir / "cut.mp4", encoder, Stamps(25), cut);
      const auto video = Must(Video::Open(dir / "cut.mp4"));
      ASSERT_EQ(video->frames(), 25 - cut);
      VideoReader reader;
      for (int frame = 24 - cut; frame >= 0; --frame) {
        EXPECT_EQ(ReadStamp(Must(reader.Read(*video, frame))), cut + frame);
      }
    }
  }
}

TEST(VideoTest, ReportsADamagedFrameAndThenReadsOthers) {
  const TempDir dir;
  WriteVideo(dir / "video.mp4", "libopenh264", Stamps(20));
  std::string bytes = Contents(dir / "video.mp4");
  bytes.replace(bytes.find("mdat") + 4, 40, 40, '\xFF');
  const auto video = Must(Video::Open(Write(dir / "video.mp4", bytes)));
  VideoReader reader;
  EXPECT_THAT(ErrorOf(reader.Read(*video, 0)),
              HasSubstr("cannot decode frame 0 of"));
  EXPECT_EQ(ReadStamp(Must(reader.Read(*video, 19))), 19);
}

TEST(DecoderTest, TellsPngFromJpegByContent) {
  Decoder decoder;
  for (const char* encoder : {"png", "mjpeg", "mjpeg", "png"}) {
    EXPECT_EQ(
        ReadStamp(Must(decoder.DecodePicture(EncodePicture(encoder, 1234)))),
        1234);
  }
  EXPECT_THAT(ErrorOf(decoder.DecodePicture("")),
              HasSubstr("neither a PNG nor a JPEG"));
  EXPECT_FALSE(
      decoder.DecodePicture(EncodePicture("png", 1).substr(0, 80)).ok());
}

}  // namespace
}  // namespace vla::test
