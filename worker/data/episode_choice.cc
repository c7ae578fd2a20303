#include "worker/data/episode_choice.h"

#include "absl/strings/str_cat.h"

namespace vla {

EpisodeChoice::EpisodeChoice(const v1::DatasetSettings& settings)
    : included_(ParseEpisodeRanges(settings.episodes()).value()),
      excluded_(ParseEpisodeRanges(settings.exclude_episodes()).value()) {}

bool EpisodeChoice::Wants(int64_t episode) {
  seen_.insert(episode);
  const bool wanted = (included_.empty() || Contains(included_, episode)) &&
                      !Contains(excluded_, episode);
  wanted_any_ |= wanted;
  return wanted;
}

absl::Status EpisodeChoice::Check(const std::string& key) const {
  if (seen_.empty()) return absl::OkStatus();
  for (const auto& [name, ranges] :
       {std::pair(".episodes", &included_),
        std::pair(".exclude_episodes", &excluded_)}) {
    for (const EpisodeRange& range : *ranges) {
      const auto found = seen_.lower_bound(range.first);
      if (found != seen_.end() && *found <= range.last) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          key, name, ": the data set has no episode ", range.first,
          range.last > range.first ? absl::StrCat(" to ", range.last) : "",
          "; its episodes go from ", *seen_.begin(), " to ", *seen_.rbegin()));
    }
  }
  if (wanted_any_) return absl::OkStatus();
  return absl::InvalidArgumentError(
      key + ".exclude_episodes leaves no episode; exclude fewer");
}

}  // namespace vla
