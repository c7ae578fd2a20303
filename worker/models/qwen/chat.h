// Text and pictures as the token sequences of Qwen2.5-VL.
#ifndef VLA_WORKER_MODELS_QWEN_CHAT_H_
#define VLA_WORKER_MODELS_QWEN_CHAT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/models/samples.h"
#include "worker/nn/qwen_pictures.h"
#include "worker/nn/qwen_vision.h"
#include "worker/text/tokenizer.h"

namespace vla::qwen {

inline constexpr char kDefaultSystemTurn[] =
    "system\nYou are a helpful assistant.";
inline constexpr char kAssistantRole[] = "assistant\n";

// Those that a tokenizer must have.
std::vector<std::string> SpecialTokens();

struct Sequence {
  // `learnt` tokens are labels of the cross-entropy.
  void Append(std::span<const int64_t> tokens, bool learnt = false);
  void Append(int64_t token, bool learnt = false) {
    Append({&token, 1}, learnt);
  }
  int64_t size() const { return std::ssize(ids); }

  std::vector<int64_t> ids;
  // Time, row and column of each token.
  std::vector<int64_t> positions;
  int64_t next_position = 0;
  // Indices into `ids`.
  std::vector<int64_t> labels;
  // With the index of its first token.
  std::vector<std::pair<at::Tensor, int64_t>> pictures;
  // Something was left out to keep within a length.
  bool truncated = false;
};

// Immutable, so thread-safe.
class Chat {
 public:
  struct Ids {
    int64_t pad;
    int64_t turn_start;
    int64_t turn_end;
    int64_t vision_start;
    int64_t vision_end;
    int64_t picture;
  };

  static absl::StatusOr<Chat> Create(Tokenizer tokenizer, int64_t token_side);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Ids& ids() const { return ids_; }

  // Takes any bytes. What looks like a special token stays text.
  std::vector<int64_t> Encode(std::string_view text) const;
  // With the two that mark its ends.
  int64_t TokensOf(nn::PictureSize size) const;
  // [height, width, 3], of whole tokens.
  void AppendPicture(const at::Tensor& picture, Sequence& sequence) const;
  void EndTurn(Sequence& sequence, bool learnt = false) const;

  // By Qwen's chat template, with the assistant's words as labels. It ends
  // after `max_length` tokens, or before a picture that would pass them.
  Sequence Write(const Conversation& conversation,
                 const nn::PictureFitter& fitter, int64_t max_length) const;

 private:
  class Writer;

  Chat(Tokenizer tokenizer, const Ids& ids, int64_t token_side);

  Tokenizer tokenizer_;
  Ids ids_;
  int64_t token_side_;
  std::vector<int64_t> newline_;
};

// The keys of Collate(), all long. A slot is an index into n * length.
// [n, length], padded on the right.
inline constexpr char kIds[] = "ids";
// [n, length, 3].
inline constexpr char kPositions[] = "positions";
// [n].
inline constexpr char kLengths[] = "lengths";
inline constexpr char kNextPositions[] = "next_positions";
inline constexpr char kLabelCounts[] = "label_counts";
inline constexpr char kTruncated[] = "truncated";
// [labels]: each one's id, and the slot of the token that predicts it.
inline constexpr char kLabels[] = "labels";
inline constexpr char kLabelSlots[] = "label_slots";

// The sequences as tensors on the CPU, their pictures too.
TensorMap Collate(std::span<const Sequence> sequences, const Chat& chat);

// [n, length, width]: the tokens' embeddings, and the pictures' in their
// places.
at::Tensor Embed(const TensorMap& batch, const nn::Embedding& table,
                 const nn::QwenVision& vision);

}  // namespace vla::qwen

#endif  // VLA_WORKER_MODELS_QWEN_CHAT_H_
