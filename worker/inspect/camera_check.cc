// Decoding a data set's frames, or a sample of them.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "worker/data/parallel.h"
#include "worker/inspect/checks.h"

namespace vla {
namespace {

constexpr size_t kSampledEpisodes = 64;

// The brightness of each cell of a grid, from 0 to 255. Lossy encoding hardly
// changes it, but anything that moves does.
class Thumbnail {
 public:
  explicit Thumbnail(const ImageView& image) {
    std::array<int, kCells> counts = {};
    const int step = 1 + std::min(image.height, image.width) / (8 * kGrid);
    for (int y = 0; y < image.height; y += step) {
      const uint8_t* row = image.pixels + ptrdiff_t{y} * image.bytes_per_row;
      for (int x = 0; x < image.width; x += step) {
        const int cell =
            y * kGrid / image.height * kGrid + x * kGrid / image.width;
        const uint8_t* pixel = row + ptrdiff_t{3} * x;
        cells_[cell] += static_cast<float>(pixel[0] + pixel[1] + pixel[2]);
        counts[cell] += 3;
      }
    }
    for (size_t i = 0; i < kCells; ++i)
      cells_[i] /= static_cast<float>(std::max(counts[i], 1));
  }

  bool IsBlack() const { return std::ranges::max(cells_) < 10; }
  bool Resembles(const Thumbnail& other) const {
    return std::ranges::equal(cells_, other.cells_, [](float a, float b) {
      return std::abs(a - b) < 4;
    });
  }

 private:
  static constexpr int kGrid = 32;
  static constexpr size_t kCells = size_t{kGrid} * kGrid;

  std::array<float, kCells> cells_ = {};
};

// Looks at one episode through one camera.
class Viewing {
 public:
  Viewing(const StoredDataset& dataset, const v1::Feature& camera,
          size_t position)
      : dataset_(dataset),
        camera_(camera),
        position_(position),
        episode_(dataset.episodes()[position]) {}

  void Run(bool deep) {
    const auto reader = dataset_.NewFrameReader();
    const int64_t last = episode_.length - 1;
    const int64_t steps = deep ? last : std::min<int64_t>(last, 4);
    std::optional<Thumbnail> still;
    Stretch current;
    for (int64_t i = 0; i <= steps; ++i) {
      const int64_t frame = i == 0 ? 0 : last * i / steps;
      const auto image = reader->Read(camera_.name(), position_, frame);
      findings_.Fail(image.status());
      if (!image.ok()) return;
      ++decoded_;
      CheckSize(*image, frame);
      const Thumbnail thumbnail(*image);
      if (thumbnail.IsBlack()) black_.push_back(frame);
      if (!still || thumbnail.IsBlack() || !thumbnail.Resembles(*still)) {
        // A sample has shown that the camera works.
        if (!deep && still && black_.empty()) return;
        still = thumbnail;
        current.first = frame;
      }
      current.last = frame;
      if (current.frames() > frozen_.frames()) frozen_ = current;
    }
    Report(deep);
  }

  const Findings& findings() const { return findings_; }
  int64_t decoded() const { return decoded_; }

 private:
  struct Stretch {
    int64_t frames() const { return last - first + 1; }

    int64_t first = 0;
    int64_t last = 0;
  };

  void CheckSize(const ImageView& image, int64_t frame) {
    const v1::Feature::Camera& size = camera_.camera();
    if (image.height == size.height() && image.width == size.width()) return;
    // The videos' headers have told already.
    if (const auto* clips = ClipsOf(dataset_, camera_.name())) {
      const Video& video = *(*clips)[position_].video;
      if (image.height == video.height() && image.width == video.width())
        return;
    }
    if (std::exchange(other_size_, true)) return;
    Warn("size", absl::StrFormat(
                     "is %dx%d in frame %d of episode %d, but %dx%d at first; "
                     "set data.image_size",
                     image.width, image.height, frame, episode_.index,
                     size.width(), size.height()));
  }

  void Report(bool deep) {
    if (std::ssize(black_) == decoded_) {
      Warn("black",
           absl::StrCat("is black throughout episode ", episode_.index));
    } else if (!black_.empty()) {
      Warn("partly black", absl::StrCat("is black in ", deep ? "" : "at least ",
                                        Numbered("frame", black_),
                                        " of episode ", episode_.index));
    }
    // A robot may wait for a while, before a camera that does not move.
    const double pause = std::max(2 * dataset_.contents().fps(),
                                  static_cast<double>(episode_.length) / 3);
    if (frozen_.frames() == episode_.length && episode_.length > 2) {
      Warn("frozen",
           absl::StrCat("is frozen: its picture does not change in episode ",
                        episode_.index));
    } else if (static_cast<double>(frozen_.frames()) > pause) {
      Warn("partly frozen",
           absl::StrCat("may be frozen: its picture does not change in frames ",
                        frozen_.first, "-", frozen_.last, " of episode ",
                        episode_.index, ", which has ", episode_.length));
    }
  }

  void Warn(std::string_view kind, std::string_view text) {
    findings_.Warn(absl::StrCat(kind, " ", camera_.name()), episode_.index,
                   absl::StrCat("the camera ", camera_.name(), " ", text));
  }

  const StoredDataset& dataset_;
  const v1::Feature& camera_;
  size_t position_;
  const Episode& episode_;

  int64_t decoded_ = 0;
  std::vector<int64_t> black_;
  Stretch frozen_;
  bool other_size_ = false;
  Findings findings_;
};

// Half of a sample is spread evenly. The rest are the episodes with the fewest
// bytes in a frame, as black and frozen ones have.
std::set<size_t> ChooseEpisodes(const StoredDataset& dataset,
                                const std::string& camera, bool deep) {
  const auto* clips = ClipsOf(dataset, camera);
  std::vector<std::pair<int64_t, size_t>> by_bytes;
  for (size_t i = 0; i < dataset.episodes().size(); ++i) {
    const int64_t length = dataset.episodes()[i].length;
    if (clips == nullptr) {
      by_bytes.emplace_back(0, i);
    } else if (const auto& clip = (*clips)[i]; clip.video) {
      by_bytes.emplace_back(clip.video->Bytes(clip.first, length) / length, i);
    }
  }
  std::set<size_t> chosen;
  constexpr size_t kSpread = kSampledEpisodes / 2;
  for (size_t i = 0; i < kSpread && !by_bytes.empty(); ++i)
    chosen.insert(by_bytes[i * (by_bytes.size() - 1) / (kSpread - 1)].second);
  std::ranges::sort(by_bytes);
  for (const auto& [bytes, position] : by_bytes) {
    if (deep || chosen.size() < kSampledEpisodes) chosen.insert(position);
  }
  return chosen;
}

// Packets of the very same sizes are no coincidence.
void WarnOfCopies(const LeRobotDataset& dataset, Findings& findings) {
  std::map<std::pair<uint32_t, int64_t>, const Video*> seen;
  for (const auto& [camera, clips] : dataset.index().frames_by_camera) {
    for (size_t i = 0; i < clips.size(); ++i) {
      const Video* video = clips[i].video;
      if (video == nullptr || video->frames() < 10) continue;
      const Video* first =
          seen.try_emplace({video->fingerprint(), video->frames()}, video)
              .first->second;
      if (first == video) continue;
      const int64_t episode = dataset.episodes()[i].index;
      findings.Warn(
          "copy " + camera, episode,
          absl::StrCat("episode ", episode, ": ", video->path().string(),
                       " seems to be a copy of ", first->path().string()));
    }
  }
}

}  // namespace

int64_t CheckCameras(const StoredDataset& dataset, bool deep,
                     Findings& findings) {
  std::vector<Viewing> viewings;
  for (const v1::Feature& feature : dataset.contents().features()) {
    if (!feature.has_camera()) continue;
    for (const size_t position : ChooseEpisodes(dataset, feature.name(), deep))
      viewings.emplace_back(dataset, feature, position);
  }
  ParallelFor(
      viewings.size(), [&](size_t i) { viewings[i].Run(deep); },
      /*max_threads=*/32);
  int64_t decoded = 0;
  for (const Viewing& viewing : viewings) {
    findings.Add(viewing.findings());
    decoded += viewing.decoded();
  }
  if (const LeRobotDataset* lerobot = AsLeRobot(dataset))
    WarnOfCopies(*lerobot, findings);
  return decoded;
}

}  // namespace vla
