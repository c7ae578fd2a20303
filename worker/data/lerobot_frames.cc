// Pairing each episode's rows with frames of its videos.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "worker/data/lerobot_index.h"
#include "worker/data/parallel.h"

namespace vla {
namespace {

constexpr char kRemedy[] = "Mend or leave out the episode.";

// What one episode says that it has of a video file.
struct Claim {
  const LeRobotLayout::Episode* episode;
  const LeRobotLayout::Clip* clip;
  // Null unless the episode is wanted, and its rows were found.
  const LeRobotIndex::Rows* rows;
  LeRobotIndex::Frames* frames;
  // Frames of the file; NaN if that is not known.
  double first = NAN;
  double end = NAN;

  int64_t length() const {
    return rows ? rows->count : episode->length.value_or(0);
  }
};

// The episodes of one video file.
class Pairing {
 public:
  Pairing(const LeRobotIndex& index, std::string path,
          std::vector<Claim> claims)
      : index_(index), path_(std::move(path)), claims_(std::move(claims)) {}

  void Run() {
    if (const absl::Status status = Place(); !status.ok()) {
      std::vector<int64_t> episodes;
      for (const Claim& claim : claims_) {
        if (claim.episode->wanted) episodes.push_back(claim.episode->index);
      }
      findings_.Fail(WithContext(status, Numbered("episode", episodes)));
      return;
    }
    for (size_t i = 0; i < claims_.size(); ++i) {
      if (claims_[i].rows == nullptr) continue;
      if (const absl::Status status = Pair(i); !status.ok()) {
        findings_.Fail(WithContext(
            status, Numbered("episode", {claims_[i].episode->index})));
      }
    }
  }

  const Findings& findings() const { return findings_; }
  std::unique_ptr<Video> TakeVideo() { return std::move(video_); }

 private:
  // Turns the claims' times into frames, and sorts them.
  absl::Status Place() {
    VLA_ASSIGN_OR_RETURN(video_, Video::Open(path_));
    std::ranges::stable_sort(
        claims_, {}, [](const Claim& claim) { return claim.clip->from; });
    tiled_ = IsTiled();
    double next = 0;
    for (Claim& claim : claims_) {
      if (tiled_) {
        claim.first = next;
        claim.end = next += static_cast<double>(claim.length());
      } else if (claim.clip->from || claims_.size() == 1) {
        VLA_RETURN_IF_ERROR(PlaceByTime(claim));
      }
    }
    std::ranges::stable_sort(claims_, {}, [](const Claim& claim) {
      return std::isnan(claim.first) ? HUGE_VAL : claim.first;
    });
    return absl::OkStatus();
  }

  // Whether the episodes fill the file exactly, one after the other. Then the
  // video's own clock does not matter, which some writers ignore.
  bool IsTiled() const {
    const bool timed = claims_.back().clip->from.has_value();
    int64_t rows = 0;
    for (const Claim& claim : claims_) {
      if (timed && std::round(claim.clip->from.value_or(NAN) * index_.fps) !=
                       static_cast<double>(rows))
        return false;
      rows += claim.length();
    }
    return rows == video_->frames();
  }

  absl::Status PlaceByTime(Claim& claim) const {
    VLA_ASSIGN_OR_RETURN(const double first,
                         video_->FrameAt(claim.clip->from.value_or(0)));
    // Half way between two frames, it could be either.
    if (std::abs(first - std::round(first)) < 0.4)
      claim.first = std::round(first);
    claim.end = static_cast<double>(video_->frames());
    if (claim.clip->to && video_->frames() > 1) {
      VLA_ASSIGN_OR_RETURN(const double end, video_->FrameAt(*claim.clip->to));
      claim.end = std::round(end);
    }
    return absl::OkStatus();
  }

  absl::Status Pair(size_t position) {
    const Claim& claim = claims_[position];
    const int64_t rows = claim.rows->count;
    const auto total = static_cast<double>(video_->frames());
    if (!(claim.first >= 0)) return Unplaced(claim);
    const double stop = claim.clip->to || claim.end < total
                            ? claim.end
                            : std::fmin(total, NextStart(position));
    const double room = stop - claim.first;
    const std::optional<int64_t> step = StepFor(claim, room);
    const auto needed = static_cast<double>((rows - 1) * step.value_or(1) + 1);
    if (!step || claim.first + needed > total) {
      return absl::DataLossError(absl::StrFormat(
          "%s has %s for it, but %s has %.0f frames, so they cannot be paired. "
          "%s",
          index_.data_files[claim.rows->file].path.string(),
          Counted(rows, "row"), path_,
          std::fmax(0, std::fmin(stop, total) - claim.first), kRemedy));
    }
    VLA_RETURN_IF_ERROR(CheckNeighbours(position, needed, room));
    *claim.frames = {video_.get(), static_cast<int64_t>(claim.first), *step};
    if (const double frames = std::fmin(stop, total) - claim.first;
        frames > static_cast<double>(rows)) {
      findings_.Warn(
          *step > 1 ? "step" : "spare", claim.episode->index,
          absl::StrFormat("%s has %.0f frames for the %s of episode %d; by the "
                          "rows' times, %s",
                          path_, frames, Counted(rows, "row"),
                          claim.episode->index,
                          *step > 1 ? absl::StrCat("taking one in ", *step)
                                    : "leaving out the last"));
    }
    return absl::OkStatus();
  }

  absl::Status Unplaced(const Claim& claim) const {
    if (!claim.clip->from) {
      return absl::DataLossError(absl::StrCat(
          "it shares ", path_,
          " with other episodes, but the episode list has no from_timestamp "
          "for it. ",
          kRemedy));
    }
    return absl::DataLossError(absl::StrFormat(
        "its from_timestamp is %g s, but no frame of %s starts then. %s",
        *claim.clip->from, path_, kRemedy));
  }

  double NextStart(size_t position) const {
    return position + 1 < claims_.size() ? claims_[position + 1].first : NAN;
  }

  // Frames for each row; nothing if that is in doubt.
  std::optional<int64_t> StepFor(const Claim& claim, double room) const {
    const auto rows = static_cast<double>(claim.rows->count);
    const bool regular = claim.rows->regular;
    // Some writers end a clip at the start of its last frame, so one frame more
    // than `room` may be the episode's. Then a lost row would go unseen.
    if (claim.clip->to && !tiled_ && !regular &&
        claim.episode->length == claim.rows->count + 1)
      return std::nullopt;
    if (room == rows || (claim.clip->to && room == rows - 1)) return 1;
    const double ratio = video_->rate() / index_.fps;
    const double step = std::round(ratio);
    if (regular && video_->even() && step >= 1 &&
        std::abs(ratio / step - 1) * rows < 0.5 && room > (rows - 1) * step)
      return static_cast<int64_t>(step);
    return std::nullopt;
  }

  // An episode whose clip is short would take frames from the next.
  absl::Status CheckNeighbours(size_t position, double needed,
                               double room) const {
    const Claim& claim = claims_[position];
    for (const size_t i : {position - 1, position + 1}) {
      if (i >= claims_.size()) continue;
      const Claim& other = claims_[i];
      const double apart = other.first - claim.first;
      // The times of an episode that is left out may be what is wrong.
      const bool clash = apart == 0 ? other.length() > 0
                                    : apart > 0 && apart < needed &&
                                          (other.rows || room < needed);
      if (!clash) continue;
      return absl::DataLossError(absl::StrFormat(
          "it has %s, but %s has %.0f frames before those of episode %d. %s",
          Counted(claim.rows->count, "row"), path_, apart, other.episode->index,
          kRemedy));
    }
    return absl::OkStatus();
  }

  const LeRobotIndex& index_;
  std::string path_;
  std::vector<Claim> claims_;
  std::unique_ptr<Video> video_;
  bool tiled_ = false;
  Findings findings_;
};

std::map<std::string, std::vector<Claim>> ClaimsByFile(
    const LeRobotLayout& layout, size_t camera, LeRobotIndex& index,
    Findings& findings) {
  std::vector<LeRobotIndex::Frames>& frames =
      index.frames_by_camera[layout.filmed[camera]];
  frames.resize(index.episodes.size());
  std::map<std::string, std::vector<Claim>> claims;
  size_t next = 0;
  for (size_t i = 0; i < layout.episodes.size(); ++i) {
    const LeRobotLayout::Episode& episode = layout.episodes[i];
    Claim claim = {&episode, &episode.clips[camera], nullptr, nullptr};
    if (next < index.rows.size() && index.rows[next].listed == i) {
      claim.rows = &index.rows[next];
      claim.frames = &frames[next++];
    }
    if (claim.rows == nullptr && episode.length == 0) continue;
    if (claim.clip->file.ok()) {
      claims[claim.clip->file->native()].push_back(claim);
    } else if (episode.wanted) {
      findings.Fail(WithContext(claim.clip->file.status(),
                                absl::StrCat("episode ", episode.index, ": ",
                                             layout.filmed[camera])));
    }
  }
  return claims;
}

// Spare frames are no sign of a trimmed episode if the video is another's.
void RefuseCopies(const std::vector<Episode>& episodes,
                  std::vector<LeRobotIndex::Frames>& clips,
                  Findings& findings) {
  std::map<uint32_t, size_t> owners;
  for (size_t i = 0; i < clips.size(); ++i) {
    if (clips[i].video && clips[i].video->frames() == episodes[i].length)
      owners.emplace(clips[i].video->fingerprint(), i);
  }
  for (size_t i = 0; i < clips.size(); ++i) {
    const Video* video = clips[i].video;
    if (!video || video->frames() == episodes[i].length ||
        !owners.contains(video->fingerprint()))
      continue;
    findings.Fail(absl::DataLossError(absl::StrCat(
        "episode ", episodes[i].index, ": it has ",
        Counted(episodes[i].length, "row"), ", but ", video->path().string(),
        " has ", video->frames(),
        " frames, and is a copy of the video of episode ",
        episodes[owners[video->fingerprint()]].index, ". ", kRemedy)));
    clips[i] = {};
  }
}

}  // namespace

void FindFrames(const LeRobotLayout& layout, LeRobotIndex& index,
                Findings& findings) {
  for (size_t camera = 0; camera < layout.filmed.size(); ++camera) {
    std::vector<Pairing> pairings;
    for (auto& [path, claims] : ClaimsByFile(layout, camera, index, findings)) {
      if (std::ranges::any_of(
              claims, [](const Claim& claim) { return claim.episode->wanted; }))
        pairings.emplace_back(index, path, std::move(claims));
    }
    ParallelFor(pairings.size(), [&](size_t i) { pairings[i].Run(); });
    for (Pairing& pairing : pairings) {
      findings.Add(pairing.findings());
      if (auto video = pairing.TakeVideo())
        index.videos.push_back(std::move(video));
    }
    RefuseCopies(index.episodes, index.frames_by_camera[layout.filmed[camera]],
                 findings);
  }
}

}  // namespace vla
