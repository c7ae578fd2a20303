// Looking into the folder of a ContentCache.
#ifndef VLA_TESTS_SUPPORT_CACHE_H_
#define VLA_TESTS_SUPPORT_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/content_cache.h"
#include "tests/support/testing.h"

namespace vla::test {

// Sorted.
inline std::vector<fs::path> CacheEntries(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const auto& file : fs::recursive_directory_iterator(folder)) {
    if (file.path().filename().native().size() == 2 * sizeof(ContentKey))
      entries.push_back(file.path());
  }
  std::ranges::sort(entries);
  return entries;
}

struct CacheHits {
  int64_t hits = 0;
  int64_t misses = 0;
};

// The sum of all "3/4 NOUN" in a log.
inline CacheHits HitsIn(std::string_view log, std::string_view noun) {
  const std::vector<std::string_view> words =
      absl::StrSplit(log, absl::ByAnyChar(" ,/\n"));
  CacheHits sum;
  for (size_t i = 2; i < words.size(); ++i) {
    int64_t hits = 0;
    int64_t all = 0;
    if (words[i] != noun || !absl::SimpleAtoi(words[i - 2], &hits) ||
        !absl::SimpleAtoi(words[i - 1], &all))
      continue;
    sum.hits += hits;
    sum.misses += all - hits;
  }
  return sum;
}

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_CACHE_H_
