// Spells a word in the pieces whose scores have the highest sum.
#ifndef VLA_WORKER_TEXT_UNIGRAM_H_
#define VLA_WORKER_TEXT_UNIGRAM_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/text/json_fields.h"
#include "worker/text/word_model.h"

namespace vla::text {

class Unigram final : public WordModel {
 public:
  static absl::StatusOr<Unigram> FromJson(const Json& json);

  // In time linear in the word's length.
  void Encode(std::string_view word, const IdSet& barred,
              std::vector<int64_t>& ids) const override;
  Json ToJson() const override;

 private:
  // The best spelling of a word's first bytes, by its last piece.
  struct Path {
    double score = 0;
    int32_t id = 0;
    int32_t length = 0;  // Of that piece; 0 until there is one.
  };

  Unigram() = default;
  // The piece that stands for this very text.
  std::optional<int32_t> FindPiece(std::string_view text,
                                   const IdSet& barred) const;
  // By the number of bytes spelt.
  std::vector<Path> BestPaths(std::string_view word, const IdSet& barred) const;

  std::vector<double> scores_;
  size_t longest_ = 0;
  int32_t unknown_ = 0;
  double unknown_score_ = 0;
};

}  // namespace vla::text

#endif  // VLA_WORKER_TEXT_UNIGRAM_H_
