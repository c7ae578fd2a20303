#include "worker/text/bpe_training.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "worker/text/bpe.h"
#include "worker/text/byte_alphabet.h"

namespace vla::text {
namespace {

// The words as tokens, and how often each pair of neighbours occurs in them.
class Corpus {
 public:
  void Add(std::vector<int32_t> ids, int64_t count) {
    words_.push_back({std::move(ids), count});
    const std::vector<int32_t>& word = words_.back().ids;
    for (size_t i = 1; i < word.size(); ++i) {
      Gain({word[i - 1], word[i]}, words_.size() - 1);
    }
  }

  // Nothing once no pair occurs twice.
  std::optional<TokenPair> Commonest() {
    for (const TokenPair& pair : std::exchange(grown_, {})) {
      queue_.push({pairs_[pair].count, pair});
    }
    while (!queue_.empty() && queue_.top().count >= 2) {
      const Candidate best = queue_.top();
      const int64_t count = pairs_[best.pair].count;
      if (count == best.count) return best.pair;
      queue_.pop();
      queue_.push({count, best.pair});
    }
    return std::nullopt;
  }

  void Merge(TokenPair pair, int32_t result) {
    for (const size_t word : std::exchange(pairs_[pair].words, {})) {
      MergeIn(word, pair, result);
    }
  }

 private:
  struct Word {
    std::vector<int32_t> ids;
    int64_t count;
  };
  struct Occurrences {
    int64_t count = 0;
    // Some may have lost the pair since.
    std::vector<size_t> words;
  };
  // Its count may have fallen since it was queued.
  struct Candidate {
    int64_t count;
    TokenPair pair;

    bool operator<(const Candidate& other) const {
      return count != other.count ? count < other.count : pair > other.pair;
    }
  };

  void Gain(TokenPair pair, size_t word) {
    Occurrences& found = pairs_[pair];
    found.count += words_[word].count;
    if (found.words.empty() || found.words.back() != word) {
      found.words.push_back(word);
    }
    grown_.insert(pair);
  }

  void Lose(TokenPair pair, size_t word) {
    pairs_[pair].count -= words_[word].count;
  }

  void MergeIn(size_t word, TokenPair pair, int32_t result) {
    std::vector<int32_t>& ids = words_[word].ids;
    size_t kept = 0;
    for (size_t i = 0; i < ids.size(); ++i, ++kept) {
      if (i + 1 == ids.size() || TokenPair(ids[i], ids[i + 1]) != pair) {
        ids[kept] = ids[i];
        continue;
      }
      Lose(pair, word);
      if (kept > 0) {
        Lose({ids[kept - 1], pair.first}, word);
        Gain({ids[kept - 1], result}, word);
      }
      if (++i + 1 < ids.size()) {
        Lose({pair.second, ids[i + 1]}, word);
        Gain({result, ids[i + 1]}, word);
      }
      ids[kept] = result;
    }
    ids.resize(kept);
  }

  std::vector<Word> words_;
  absl::flat_hash_map<TokenPair, Occurrences> pairs_;
  absl::flat_hash_set<TokenPair> grown_;
  std::priority_queue<Candidate> queue_;
};

}  // namespace

Json TrainBpe(const absl::flat_hash_map<std::string, int64_t>& word_counts,
              int64_t vocab_size) {
  // Sorted as `tokenizers` sorts them, so that ties break the same way.
  std::vector<std::string> tokens = ByteAlphabet();
  std::ranges::sort(tokens);
  absl::flat_hash_map<std::string, int32_t> ids;
  for (int32_t id = 0; id < std::ssize(tokens); ++id) ids[tokens[id]] = id;

  Corpus corpus;
  for (const auto& [word, count] : word_counts) {
    std::vector<int32_t> spelt;
    for (const char byte : word) {
      spelt.push_back(ids[ByteAlphabet()[static_cast<uint8_t>(byte)]]);
    }
    corpus.Add(std::move(spelt), count);
  }

  std::vector<TokenPair> merges;
  while (std::ssize(tokens) < vocab_size) {
    const std::optional<TokenPair> pair = corpus.Commonest();
    if (!pair) break;
    const auto [entry, fresh] =
        ids.try_emplace(tokens[pair->first] + tokens[pair->second],
                        static_cast<int32_t>(tokens.size()));
    if (fresh) tokens.push_back(entry->first);
    merges.push_back(*pair);
    corpus.Merge(*pair, entry->second);
  }
  return BpeJson(tokens, merges);
}

}  // namespace vla::text
