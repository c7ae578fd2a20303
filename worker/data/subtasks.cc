#include "worker/data/subtasks.h"

#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "worker/data/stored_dataset.h"

namespace vla {

TextColumn JoinByEpisode(const TextColumn& tasks,
                         const std::vector<Episode>& episodes) {
  TextColumnBuilder joined(CountRows(episodes));
  for (const Episode& episode : episodes) {
    std::set<int32_t> seen;
    std::string all;
    for (const int32_t number :
         std::span(tasks.rows).subspan(episode.first_row, episode.length)) {
      const std::string& text = tasks.texts[number];
      if (seen.insert(number).second &&
          !absl::StripAsciiWhitespace(text).empty())
        absl::StrAppend(&all, all.empty() ? "" : "; ", text);
    }
    joined.Set(episode.first_row, episode.length, all);
  }
  return std::move(joined).Finish();
}

}  // namespace vla
