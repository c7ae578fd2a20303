#include "tests/support/pictures.h"

#include <cstring>

#include "tests/support/recording.h"
#include "tests/support/testing.h"
#include "worker/data/ffmpeg.h"

namespace vla::test {
namespace {

// A stamp is a grid of black and white cells, one for each bit.
constexpr int kGrid = 4;

void Av(int result) { Must(AvStatus(result)); }

AvPtr<AVFrame> NewFrame(AVPixelFormat format, int height, int width) {
  AvPtr<AVFrame> frame(av_frame_alloc());
  frame->format = format;
  frame->height = height;
  frame->width = width;
  Av(av_frame_get_buffer(frame.get(), 0));
  return frame;
}

AvPtr<AVFrame> Draw(int stamp, AVPixelFormat format) {
  AvPtr<AVFrame> frame = NewFrame(format, kFrameHeight, kFrameWidth);
  for (int y = 0; y < kFrameHeight; ++y) {
    for (int x = 0; x < kFrameWidth; ++x) {
      const int bit =
          y * kGrid / kFrameHeight * kGrid + x * kGrid / kFrameWidth;
      frame->data[0][y * frame->linesize[0] + x] =
          stamp == kBlack ? 16 : 30 + 190 * (stamp >> bit & 1);
    }
  }
  for (int plane = 1; format == AV_PIX_FMT_YUV420P && plane < 3; ++plane) {
    std::memset(frame->data[plane], 128,
                frame->linesize[plane] * kFrameHeight / 2);
  }
  return frame;
}

AvPtr<AVCodecContext> OpenEncoder(const std::string& name,
                                  AVPixelFormat format) {
  av_log_set_level(AV_LOG_ERROR);
  const AVCodec* kind = avcodec_find_encoder_by_name(name.c_str());
  AvPtr<AVCodecContext> codec(avcodec_alloc_context3(kind));
  codec->height = kFrameHeight;
  codec->width = kFrameWidth;
  codec->pix_fmt = format;
  codec->time_base = {1, kFps};
  codec->framerate = {kFps, 1};
  if (name == "mjpeg") codec->color_range = AVCOL_RANGE_JPEG;
  codec->gop_size = 7;
  codec->max_b_frames = name == "mpeg4" ? 2 : 0;
  codec->bit_rate = 200'000;
  codec->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  AVDictionary* options = nullptr;
  av_dict_set(&options, "cpu-used", "8", 0);
  Av(avcodec_open2(codec.get(), kind, &options));
  av_dict_free(&options);
  return codec;
}

}  // namespace

void WriteVideo(const fs::path& path, const std::string& encoder,
                const std::vector<int>& stamps, int cut,
                const std::vector<int64_t>& times) {
  fs::create_directories(path.parent_path());
  const AvPtr<AVCodecContext> codec = OpenEncoder(encoder, AV_PIX_FMT_YUV420P);
  AVFormatContext* output = nullptr;
  Av(avformat_alloc_output_context2(&output, nullptr, "mp4", nullptr));
  AVStream* stream = avformat_new_stream(output, nullptr);
  Av(avcodec_parameters_from_context(stream->codecpar, codec.get()));
  stream->time_base = codec->time_base;
  Av(avio_open(&output->pb, path.c_str(), AVIO_FLAG_WRITE));
  Av(avformat_write_header(output, nullptr));

  const AvPtr<AVPacket> packet(av_packet_alloc());
  const auto encode = [&](const AVFrame* frame) {
    Av(avcodec_send_frame(codec.get(), frame));
    while (avcodec_receive_packet(codec.get(), packet.get()) == 0) {
      packet->duration = 1;
      packet->pts -= cut;
      packet->dts -= cut;
      av_packet_rescale_ts(packet.get(), codec->time_base, stream->time_base);
      Av(av_interleaved_write_frame(output, packet.get()));
    }
  };
  int64_t time = 0;
  for (const int stamp : stamps) {
    const AvPtr<AVFrame> frame = Draw(stamp, AV_PIX_FMT_YUV420P);
    frame->pts = times.empty() ? time : times[time];
    ++time;
    encode(frame.get());
  }
  encode(nullptr);
  Av(av_write_trailer(output));
  Av(avio_closep(&output->pb));
  avformat_free_context(output);
}

std::string EncodePicture(const std::string& encoder, int stamp) {
  const AVPixelFormat format =
      encoder == "png" ? AV_PIX_FMT_GRAY8 : AV_PIX_FMT_YUV420P;
  const AvPtr<AVCodecContext> codec = OpenEncoder(encoder, format);
  const AvPtr<AVPacket> packet(av_packet_alloc());
  Av(avcodec_send_frame(codec.get(), Draw(stamp, format).get()));
  Av(avcodec_receive_packet(codec.get(), packet.get()));
  return {packet->data, packet->data + packet->size};
}

int ReadStamp(const ImageView& image) {
  int stamp = 0;
  for (int bit = 0; bit < kGrid * kGrid; ++bit) {
    const int y = (2 * (bit / kGrid) + 1) * image.height / (2 * kGrid);
    const int x = (2 * (bit % kGrid) + 1) * image.width / (2 * kGrid);
    if (image.pixels[y * image.bytes_per_row + 3 * x] > 128) stamp |= 1 << bit;
  }
  return stamp;
}

uint32_t PixelCrc(const ImageView& image) {
  absl::crc32c_t crc{0};
  const auto* row = reinterpret_cast<const char*>(image.pixels);
  for (int y = 0; y < image.height; ++y, row += image.bytes_per_row) {
    crc = absl::ExtendCrc32c(crc, {row, size_t{3} * image.width});
  }
  return static_cast<uint32_t>(crc);
}

std::vector<uint32_t> DecodeFrontToBack(const fs::path& video) {
  AVFormatContext* opened = nullptr;
  Av(avformat_open_input(&opened, video.c_str(), nullptr, nullptr));
  const AvPtr<AVFormatContext> input(opened);
  const AVCodecParameters& stream = *input->streams[0]->codecpar;
  const AvPtr<AVCodecContext> codec(
      avcodec_alloc_context3(avcodec_find_decoder(stream.codec_id)));
  Av(avcodec_parameters_to_context(codec.get(), &stream));
  Av(avcodec_open2(codec.get(), nullptr, nullptr));

  const AvPtr<AVPacket> packet(av_packet_alloc());
  const AvPtr<AVFrame> frame(av_frame_alloc());
  const AvPtr<AVFrame> rgb =
      NewFrame(AV_PIX_FMT_RGB24, stream.height, stream.width);
  const AvPtr<SwsContext> converter(sws_alloc_context());
  converter->flags = SWS_BILINEAR;
  std::vector<uint32_t> sums;
  for (bool more = true; more; av_packet_unref(packet.get())) {
    more = av_read_frame(input.get(), packet.get()) == 0;
    Av(avcodec_send_packet(codec.get(), more ? packet.get() : nullptr));
    while (avcodec_receive_frame(codec.get(), frame.get()) == 0) {
      rgb->color_primaries = frame->color_primaries;
      rgb->color_trc = frame->color_trc;
      Av(sws_scale_frame(converter.get(), rgb.get(), frame.get()));
      sums.push_back(
          PixelCrc({rgb->data[0], rgb->height, rgb->width, rgb->linesize[0]}));
    }
  }
  return sums;
}

}  // namespace vla::test
