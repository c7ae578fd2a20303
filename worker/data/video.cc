#include "worker/data/video.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "worker/data/findings.h"

namespace vla {
namespace {

struct Container {
  AvPtr<AVFormatContext> input;
  AVStream* stream;
};

absl::StatusOr<Container> OpenContainer(const fs::path& path) {
  // Its errors come back as statuses, with the file's name.
  av_log_set_level(AV_LOG_FATAL);
  // With protocol and format fixed, no file name or content leads elsewhere.
  AVFormatContext* opened = nullptr;
  const absl::Status status =
      AvStatus(avformat_open_input(&opened, ("file:" + path.string()).c_str(),
                                   av_find_input_format("mp4"), nullptr));
  if (absl::IsDataLoss(status)) return NotWhole(path, "MP4");
  VLA_RETURN_IF_ERROR(WithContext(status, path.string()));
  Container container = {AvPtr<AVFormatContext>(opened), nullptr};
  for (AVStream* stream : std::span(opened->streams, opened->nb_streams)) {
    if (!container.stream &&
        stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO) {
      container.stream = stream;
    } else {
      stream->discard = AVDISCARD_ALL;
    }
  }
  if (!container.stream ||
      avformat_index_get_entries_count(container.stream) == 0) {
    return NotWhole(path, "MP4");
  }
  return container;
}

// For MPEG-4 part 2, FFmpeg takes no size from the container.
absl::Status ParseSize(const FileReader& file, const AVIndexEntry& first,
                       AVCodecParameters& parameters) {
  const AvPtr<AVCodecContext> codec(avcodec_alloc_context3(nullptr));
  VLA_RETURN_IF_ERROR(
      AvStatus(avcodec_parameters_to_context(codec.get(), &parameters)));
  std::string bytes(first.size + AV_INPUT_BUFFER_PADDING_SIZE, '\0');
  VLA_RETURN_IF_ERROR(file.Read(first.pos, std::span(bytes).first(first.size)));
  if (const std::unique_ptr<AVCodecParserContext, decltype(&av_parser_close)>
          parser(av_parser_init(parameters.codec_id), av_parser_close);
      parser) {
    parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
    uint8_t* out = nullptr;
    int size = 0;
    av_parser_parse2(parser.get(), codec.get(), &out, &size,
                     reinterpret_cast<const uint8_t*>(bytes.data()), first.size,
                     AV_NOPTS_VALUE, AV_NOPTS_VALUE, 0);
    parameters.width = std::max(codec->width, parser->width);
    parameters.height = std::max(codec->height, parser->height);
  }
  if (parameters.width > 0 && parameters.height > 0) return absl::OkStatus();
  return NotWhole(file.path(), "MP4");
}

struct Spacing {
  double rate;
  bool even;
};

Spacing MeasureSpacing(AVStream* stream) {
  const int last = avformat_index_get_entries_count(stream) - 1;
  const auto ticks = [&](int i) {
    return static_cast<double>(avformat_index_get_entry(stream, i)->timestamp -
                               avformat_index_get_entry(stream, 0)->timestamp);
  };
  if (ticks(last) <= 0) return {NAN, true};
  const double period = ticks(last) / last;
  bool even = true;
  for (int i = 1; i < last; ++i)
    even &= std::abs(ticks(i) - i * period) < period / 8;
  return {1 / (period * av_q2d(stream->time_base)), even};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Video>> Video::Open(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path));
  VLA_ASSIGN_OR_RETURN(const Container container, OpenContainer(path));
  AVStream* stream = container.stream;
  if (const auto decoder = FindDecoder(stream->codecpar->codec_id);
      !decoder.ok())
    return WithContext(decoder.status(), path.string());
  auto video = std::make_unique<Video>();
  video->path_ = path;
  const Spacing spacing = MeasureSpacing(stream);
  video->rate_ = spacing.rate;
  video->even_ = spacing.even;
  video->codec_.reset(avcodec_parameters_alloc());
  VLA_RETURN_IF_ERROR(
      AvStatus(avcodec_parameters_copy(video->codec_.get(), stream->codecpar)));

  const int count = avformat_index_get_entries_count(stream);
  video->packets_.reserve(count);
  std::vector<int32_t> sizes;
  int cut_from_start = 0;
  for (int i = 0; i < count; ++i) {
    const AVIndexEntry& entry = *avformat_index_get_entry(stream, i);
    if (entry.size <= 0 || entry.pos + entry.size > file.size()) {
      return absl::DataLossError(
          absl::StrCat(path.string(), " is cut short at frame ", i, " of ",
                       count, ". Copy or download it again."));
    }
    const bool key = (entry.flags & AVINDEX_KEYFRAME) != 0;
    if (key || i == 0) video->key_packets_.push_back(i);
    video->packets_.push_back({entry.pos, entry.size, i, key});
    sizes.push_back(entry.size);
    if ((entry.flags & AVINDEX_DISCARD_FRAME) == 0) {
      ++video->frames_;
    } else if (video->frames_ == 0) {
      ++cut_from_start;
    }
  }
  for (Packet& packet : video->packets_) packet.frame -= cut_from_start;
  if (video->width() <= 0 || video->height() <= 0) {
    VLA_RETURN_IF_ERROR(
        ParseSize(file, *avformat_index_get_entry(stream, 0), *video->codec_));
  }
  video->fingerprint_ = static_cast<uint32_t>(
      absl::ComputeCrc32c({reinterpret_cast<const char*>(sizes.data()),
                           sizes.size() * sizeof(int32_t)}));
  return video;
}

absl::StatusOr<double> Video::FrameAt(double seconds) const {
  if (seconds == 0) return 0;
  if (even_) return seconds * rate_;
  VLA_RETURN_IF_ERROR(EnsureOrder());
  const auto after = std::ranges::upper_bound(times_, seconds);
  if (after == times_.begin()) return seconds * rate_;
  const double from = *(after - 1);
  const auto frame = static_cast<double>(after - 1 - times_.begin());
  if (after != times_.end()) return frame + (seconds - from) / (*after - from);
  return frame + (seconds - from) * rate_;
}

int64_t Video::Bytes(int64_t first, int64_t count) const {
  int64_t bytes = 0;
  for (const Packet& packet : std::span(packets_).subspan(first, count))
    bytes += packet.size;
  return bytes;
}

absl::Status Video::EnsureOrder() const {
  // An AV1 packet always holds the next frame to be shown.
  if (codec_->codec_id == AV_CODEC_ID_AV1 && even_) return absl::OkStatus();
  std::call_once(order_once_, [this] { order_status_ = ScanOrder(); });
  return order_status_;
}

absl::Status Video::ScanOrder() const {
  VLA_ASSIGN_OR_RETURN(const Container container, OpenContainer(path_));
  container.input->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
  const AvPtr<AVPacket> packet(av_packet_alloc());
  std::vector<int64_t> times;
  std::vector<bool> shown;
  while (times.size() < packets_.size()) {
    VLA_RETURN_IF_ERROR(
        AvStatus(av_read_frame(container.input.get(), packet.get())));
    if (packet->stream_index == container.stream->index) {
      times.push_back(packet->pts);
      shown.push_back((packet->flags & AV_PKT_FLAG_DISCARD) == 0);
    }
    av_packet_unref(packet.get());
  }
  std::vector<size_t> order(packets_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return times[i]; });
  const auto first_shown =
      std::ranges::find_if(order, [&](size_t i) { return shown[i]; });
  auto frame = static_cast<int32_t>(order.begin() - first_shown);
  for (const size_t i : order) packets_[i].frame = frame++;
  for (auto i = first_shown; !even_ && i != order.end(); ++i) {
    times_.push_back(static_cast<double>(times[*i] - times[*first_shown]) *
                     av_q2d(container.stream->time_base));
  }
  return absl::OkStatus();
}

size_t Video::KeyPacketFor(int64_t frame) const {
  const auto after = std::ranges::upper_bound(
      key_packets_, frame, {}, [&](uint32_t i) { return packets_[i].frame; });
  return after == key_packets_.begin() ? 0 : *(after - 1);
}

absl::StatusOr<ImageView> VideoReader::Read(const Video& video, int64_t frame) {
  absl::StatusOr<ImageView> image = Decode(video, frame);
  video_ = image.ok() ? &video : nullptr;
  last_frame_ = frame;
  if (image.ok()) return image;
  return WithContext(image.status(),
                     absl::StrCat("cannot decode frame ", frame, " of ",
                                  video.path().string()));
}

std::optional<ContentKey> VideoReader::KeyOf(const Video& video,
                                             int64_t frame) {
  if (frame < 0 || frame >= video.frames() || !video.EnsureOrder().ok())
    return std::nullopt;
  const size_t first = video.KeyPacketFor(frame);
  const auto packets = std::span(video.packets_).subspan(first);
  // A frame refers only to packets before its own.
  const auto own = std::ranges::find(packets, frame, &Video::Packet::frame);
  if (own == packets.end()) return std::nullopt;
  const auto last = static_cast<size_t>(own - packets.begin());
  if (hashed_video_ != &video || first_hashed_ != first) hashes_.clear();
  hashed_video_ = &video;
  first_hashed_ = first;
  if (last < hashes_.size()) return hashes_[last];

  const absl::StatusOr<FileReader> file = FileReader::Open(video.path());
  if (!file.ok()) return std::nullopt;
  ContentKey key = hashes_.empty() ? DecoderKey(*video.codec_) : hashes_.back();
  std::string bytes;
  while (hashes_.size() <= last) {
    const Video::Packet& packet = packets[hashes_.size()];
    bytes.resize(packet.size);
    if (!file->Read(packet.offset, bytes).ok()) return std::nullopt;
    key = key.With(bytes).With(packet.frame - packets[0].frame);
    hashes_.push_back(key);
  }
  return key;
}

absl::StatusOr<ImageView> VideoReader::Decode(const Video& video,
                                              int64_t frame) {
  if (frame < 0 || frame >= video.frames()) {
    return absl::OutOfRangeError(absl::StrCat("it has ", video.frames()));
  }
  VLA_RETURN_IF_ERROR(video.EnsureOrder());
  if (video_ == &video && frame == last_frame_) return decoder_.ToRgb();
  const size_t key = video.KeyPacketFor(frame);
  if (video_ != &video || frame < last_frame_ || key > next_packet_) {
    VLA_RETURN_IF_ERROR(decoder_.Reset(*video.codec_));
    next_packet_ = key;
  }
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(video.path()));
  while (true) {
    VLA_ASSIGN_OR_RETURN(const std::optional<int64_t> received,
                         decoder_.Receive());
    if (!received) {
      VLA_RETURN_IF_ERROR(SendNextPacket(video, file));
    } else if (*received == frame) {
      return decoder_.ToRgb();
    } else if (*received > frame) {
      return absl::DataLossError("the decoder passed over it");
    }
  }
}

absl::Status VideoReader::SendNextPacket(const Video& video,
                                         const FileReader& file) {
  if (next_packet_ == video.packets_.size()) return decoder_.SendEnd();
  const Video::Packet& packet = video.packets_[next_packet_++];
  VLA_ASSIGN_OR_RETURN(
      const std::span<char> bytes,
      decoder_.NewPacket(packet.size, packet.frame, packet.key));
  VLA_RETURN_IF_ERROR(file.Read(packet.offset, bytes));
  return decoder_.SendPacket();
}

}  // namespace vla
