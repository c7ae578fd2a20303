#include "worker/data/decoder.h"

extern "C" {
#include <libavutil/cpu.h>
}

#include <algorithm>
#include <utility>

#include "common/base/status.h"

namespace vla {
namespace {

bool SameCodec(const AVCodecParameters& a, const AVCodecParameters& b) {
  return a.codec_id == b.codec_id && a.width == b.width &&
         a.height == b.height && a.color_space == b.color_space &&
         a.color_range == b.color_range &&
         std::ranges::equal(std::span(a.extradata, a.extradata_size),
                            std::span(b.extradata, b.extradata_size));
}

}  // namespace

absl::StatusOr<const AVCodec*> FindDecoder(AVCodecID codec) {
  if (const AVCodec* decoder = avcodec_find_decoder(codec)) return decoder;
  return absl::UnimplementedError(
      absl::StrCat("there is no decoder for its codec, ",
                   avcodec_get_name(codec), "; encode it as AV1 or H.264"));
}

ContentKey DecoderKey() {
  // Raise it with any change here that alters a pixel.
  constexpr int kRevision = 1;
  // The conversion to RGB rounds differently with each set of instructions.
  static const ContentKey key = ContentKey()
                                    .With(kRevision)
                                    .With(av_version_info())
                                    .With(avcodec_configuration())
                                    .With(avcodec_version())
                                    .With(swscale_version())
                                    .With(av_get_cpu_flags());
  return key;
}

ContentKey DecoderKey(const AVCodecParameters& parameters) {
  return DecoderKey()
      .With(parameters.codec_id)
      .With(parameters.codec_tag)
      .With(parameters.width)
      .With(parameters.height)
      .With(parameters.color_space)
      .With(parameters.color_range)
      .With(
          std::string_view(reinterpret_cast<const char*>(parameters.extradata),
                           parameters.extradata_size));
}

Decoder::Decoder()
    : parameters_(avcodec_parameters_alloc()),
      packet_(av_packet_alloc()),
      frame_(av_frame_alloc()),
      rgb_(av_frame_alloc()) {
  // Errors come back as statuses, which say where.
  av_log_set_level(AV_LOG_FATAL);
}

absl::Status Decoder::Reset(const AVCodecParameters& parameters) {
  if (codec_ && SameCodec(parameters, *parameters_)) {
    avcodec_flush_buffers(codec_.get());
    return absl::OkStatus();
  }
  codec_.reset();
  VLA_ASSIGN_OR_RETURN(const AVCodec* kind, FindDecoder(parameters.codec_id));
  AvPtr<AVCodecContext> codec(avcodec_alloc_context3(kind));
  VLA_RETURN_IF_ERROR(
      AvStatus(avcodec_parameters_to_context(codec.get(), &parameters)));
  codec->thread_count = 1;
  codec->max_pixels = kMaxPixels;
  // By default, damage is painted over.
  codec->err_recognition = AV_EF_EXPLODE | AV_EF_CRCCHECK;
  VLA_RETURN_IF_ERROR(AvStatus(avcodec_open2(codec.get(), kind, nullptr)));
  VLA_RETURN_IF_ERROR(
      AvStatus(avcodec_parameters_copy(parameters_.get(), &parameters)));
  codec_ = std::move(codec);
  return absl::OkStatus();
}

absl::StatusOr<std::span<char>> Decoder::NewPacket(int size, int64_t number,
                                                   bool key) {
  av_packet_unref(packet_.get());
  VLA_RETURN_IF_ERROR(AvStatus(av_new_packet(packet_.get(), size)));
  packet_->pts = number;
  packet_->flags = key ? AV_PKT_FLAG_KEY : 0;
  return std::span(reinterpret_cast<char*>(packet_->data), size);
}

absl::Status Decoder::SendPacket() {
  return AvStatus(avcodec_send_packet(codec_.get(), packet_.get()));
}

absl::Status Decoder::SendEnd() {
  return AvStatus(avcodec_send_packet(codec_.get(), nullptr));
}

absl::StatusOr<std::optional<int64_t>> Decoder::Receive() {
  const int result = avcodec_receive_frame(codec_.get(), frame_.get());
  if (result == AVERROR(EAGAIN)) return std::nullopt;
  VLA_RETURN_IF_ERROR(AvStatus(result));
  return frame_->pts;
}

absl::StatusOr<ImageView> Decoder::ToRgb() {
  const AVFrame& frame = *frame_;
  if (frame.decode_error_flags != 0 ||
      (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0) {
    return absl::DataLossError("the picture is damaged");
  }
  if (rgb_->width != frame.width || rgb_->height != frame.height) {
    av_frame_unref(rgb_.get());
    rgb_->format = AV_PIX_FMT_RGB24;
    rgb_->width = frame.width;
    rgb_->height = frame.height;
    VLA_RETURN_IF_ERROR(AvStatus(av_frame_get_buffer(rgb_.get(), 0)));
  }
  converter_.reset(sws_getCachedContext(
      converter_.release(), frame.width, frame.height,
      static_cast<AVPixelFormat>(frame.format), frame.width, frame.height,
      AV_PIX_FMT_RGB24, SWS_BILINEAR, nullptr, nullptr, nullptr));
  if (!converter_)
    return absl::UnimplementedError("its pixels have no RGB form");
  const int* matrix = sws_getCoefficients(frame.colorspace);
  constexpr int kUnit = 1 << 16;
  sws_setColorspaceDetails(converter_.get(), matrix,
                           frame.color_range == AVCOL_RANGE_JPEG ? 1 : 0,
                           matrix,
                           /*dstRange=*/1, /*brightness=*/0, kUnit, kUnit);
  VLA_RETURN_IF_ERROR(
      AvStatus(sws_scale(converter_.get(), frame.data, frame.linesize, 0,
                         frame.height, rgb_->data, rgb_->linesize)));
  return ImageView{rgb_->data[0], frame.height, frame.width, rgb_->linesize[0]};
}

absl::StatusOr<ImageView> Decoder::DecodePicture(std::string_view file) {
  const AvPtr<AVCodecParameters> parameters(avcodec_parameters_alloc());
  parameters->codec_type = AVMEDIA_TYPE_VIDEO;
  if (file.starts_with("\x89PNG")) {
    parameters->codec_id = AV_CODEC_ID_PNG;
  } else if (file.starts_with("\xFF\xD8")) {
    parameters->codec_id = AV_CODEC_ID_MJPEG;
  } else {
    return absl::DataLossError("it is neither a PNG nor a JPEG file");
  }
  VLA_RETURN_IF_ERROR(Reset(*parameters));
  VLA_ASSIGN_OR_RETURN(
      const std::span<char> packet,
      NewPacket(static_cast<int>(file.size()), 0, /*key=*/true));
  std::ranges::copy(file, packet.begin());
  VLA_RETURN_IF_ERROR(SendPacket());
  VLA_ASSIGN_OR_RETURN(const std::optional<int64_t> received, Receive());
  if (!received) return absl::DataLossError("the picture is cut short");
  return ToRgb();
}

}  // namespace vla
