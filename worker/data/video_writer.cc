#include "worker/data/video_writer.h"

#include <fcntl.h>
#include <unistd.h>

namespace vla {

void VideoWriter::Closer::operator()(AVFormatContext* output) const {
  avio_closep(&output->pb);
  avformat_free_context(output);
}

absl::Status VideoWriter::Check(int result) const {
  return WithContext(AvStatus(result), "cannot write " + path_.string());
}

absl::StatusOr<VideoWriter> VideoWriter::Create(const fs::path& path,
                                                const Format& format) {
  VideoWriter writer;
  writer.path_ = path;
  VLA_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  VLA_RETURN_IF_ERROR(writer.Open(format));
  return writer;
}

absl::Status VideoWriter::Open(const Format& format) {
  av_log_set_level(AV_LOG_ERROR);
  const AVCodec* encoder = avcodec_find_encoder_by_name("libopenh264");
  if (encoder == nullptr) return Check(AVERROR_ENCODER_NOT_FOUND);
  codec_.reset(avcodec_alloc_context3(encoder));
  codec_->height = format.height;
  codec_->width = format.width;
  codec_->pix_fmt = AV_PIX_FMT_YUV420P;
  codec_->time_base = {1, format.fps};
  codec_->framerate = {format.fps, 1};
  codec_->gop_size = format.frames_per_key_frame;
  // A constant quality, at which a policy sees what it will see unencoded.
  codec_->qmin = codec_->qmax = 20;
  codec_->thread_count = 1;
  codec_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  VLA_RETURN_IF_ERROR(Check(avcodec_open2(codec_.get(), encoder, nullptr)));

  frame_.reset(av_frame_alloc());
  frame_->height = format.height;
  frame_->width = format.width;
  frame_->format = codec_->pix_fmt;
  frame_->pts = 0;
  VLA_RETURN_IF_ERROR(Check(av_frame_get_buffer(frame_.get(), 0)));
  converter_.reset(sws_getContext(format.width, format.height, AV_PIX_FMT_RGB24,
                                  format.width, format.height, codec_->pix_fmt,
                                  SWS_BILINEAR, nullptr, nullptr, nullptr));

  AVFormatContext* output = nullptr;
  VLA_RETURN_IF_ERROR(
      Check(avformat_alloc_output_context2(&output, nullptr, "mp4", nullptr)));
  output_.reset(output);
  AVStream* stream = avformat_new_stream(output, nullptr);
  stream->time_base = codec_->time_base;
  VLA_RETURN_IF_ERROR(
      Check(avcodec_parameters_from_context(stream->codecpar, codec_.get())));
  // Or a colon in the path could be taken for a protocol's.
  const std::string url = "file:" + path_.string();
  VLA_RETURN_IF_ERROR(
      Check(avio_open(&output->pb, url.c_str(), AVIO_FLAG_WRITE)));
  return Check(avformat_write_header(output, nullptr));
}

absl::Status VideoWriter::Add(std::span<const uint8_t> rgb) {
  VLA_RETURN_IF_ERROR(Check(av_frame_make_writable(frame_.get())));
  const std::array<const uint8_t*, 4> planes = {rgb.data()};
  const std::array<int, 4> strides = {3 * frame_->width};
  VLA_RETURN_IF_ERROR(
      Check(sws_scale(converter_.get(), planes.data(), strides.data(), 0,
                      frame_->height, frame_->data, frame_->linesize)));
  VLA_RETURN_IF_ERROR(Encode(frame_.get()));
  ++frame_->pts;
  return absl::OkStatus();
}

absl::Status VideoWriter::Encode(const AVFrame* frame) {
  VLA_RETURN_IF_ERROR(Check(avcodec_send_frame(codec_.get(), frame)));
  const AvPtr<AVPacket> packet(av_packet_alloc());
  while (true) {
    const int result = avcodec_receive_packet(codec_.get(), packet.get());
    if (result == AVERROR(EAGAIN) || result == AVERROR_EOF)
      return absl::OkStatus();
    VLA_RETURN_IF_ERROR(Check(result));
    packet->duration = 1;
    av_packet_rescale_ts(packet.get(), codec_->time_base,
                         output_->streams[0]->time_base);
    VLA_RETURN_IF_ERROR(
        Check(av_interleaved_write_frame(output_.get(), packet.get())));
  }
}

absl::Status VideoWriter::Finish() {
  VLA_RETURN_IF_ERROR(Encode(nullptr));
  VLA_RETURN_IF_ERROR(Check(av_write_trailer(output_.get())));
  VLA_RETURN_IF_ERROR(Check(avio_closep(&output_->pb)));
  VLA_ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path_, O_RDONLY));
  return fsync(file.get()) == 0 ? absl::OkStatus() : FileError("write", path_);
}

}  // namespace vla
