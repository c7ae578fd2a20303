// FFmpeg's objects with owners, and its errors as statuses.
#ifndef VLA_WORKER_DATA_FFMPEG_H_
#define VLA_WORKER_DATA_FFMPEG_H_

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>
}

#include <array>
#include <cerrno>
#include <memory>

#include "absl/status/status.h"

namespace vla {

struct AvDeleter {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVCodecParameters* parameters) const {
    avcodec_parameters_free(&parameters);
  }
  void operator()(AVFormatContext* input) const {
    avformat_close_input(&input);
  }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwsContext* scaler) const { sws_freeContext(scaler); }
};

template <typename T>
using AvPtr = std::unique_ptr<T, AvDeleter>;

// For the result of an FFmpeg call, which is negative on failure.
inline absl::Status AvStatus(int result) {
  if (result >= 0) return absl::OkStatus();
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text = {};
  av_strerror(result, text.data(), text.size());
  const bool may_pass = result == AVERROR(ENOMEM) || result == AVERROR(EIO) ||
                        result == AVERROR(EMFILE);
  return may_pass ? absl::UnavailableError(text.data())
                  : absl::DataLossError(text.data());
}

}  // namespace vla

#endif  // VLA_WORKER_DATA_FFMPEG_H_
