#ifndef VLA_WORKER_MODELS_LM_CHAT_H_
#define VLA_WORKER_MODELS_LM_CHAT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/models/lm/config.h"
#include "worker/models/samples.h"
#include "worker/text/tokenizer.h"

namespace vla::lm {

using Ids = std::vector<int64_t>;

// The first layout whose special tokens the tokenizer has.
std::optional<Settings::ChatLayout> LayoutOf(const Tokenizer& tokenizer);

// The system text that a ChatML template of transformers gives a conversation
// that has none. Empty unless the template has it as one literal.
std::string DefaultSystemText(std::string_view chat_template);

// Refuses pictures.
absl::Status CheckIsText(std::span<const Turn> turns);

// The turns before the assistant's last. REQUIRES: it has one.
std::span<const Turn> BeforeLastAnswer(const Conversation& conversation);

// Conversations as tokens, and answers as text. No text of a turn ever becomes
// a special token. Thread-safe.
class Chat {
 public:
  struct Transcript {
    Ids ids;
    // For each of the assistant's turns, where its text begins and where what
    // closes it ends.
    std::vector<std::pair<int64_t, int64_t>> answers;
  };

  // Adds the layout's special tokens to a tokenizer that lacks them.
  static absl::StatusOr<Chat> Create(const Tokenizer& tokenizer,
                                     Settings::ChatLayout layout,
                                     std::string system_text);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  // The tokens that end an answer. The first is the one that training teaches.
  const Ids& stops() const { return stops_; }
  bool IsStop(int64_t id) const;

  // These two throw on a picture.
  Transcript Spell(std::span<const Turn> turns) const;
  // With the opening of the answer. It has at least two tokens.
  Ids Prompt(std::span<const Turn> turns) const;

  // The bytes of each token of an answer; none for a stop.
  std::vector<std::string> Pieces(std::span<const int64_t> answer) const;
  std::string Text(std::span<const int64_t> answer) const;

  // The same layout and system text in Jinja, for transformers.
  std::string Template() const;

 private:
  // In the order of a transcript.
  struct Marks {
    std::string start_of_text;
    std::string before_role;
    std::string after_role;
    std::string before_text;
    std::string end_of_turn;
    std::string after_turn;
    bool trims;
  };
  friend std::optional<Settings::ChatLayout> LayoutOf(
      const Tokenizer& tokenizer);

  static Marks MarksOf(Settings::ChatLayout layout);
  static std::vector<std::string> SpecialTokens(const Marks& marks);

  Chat(Tokenizer tokenizer, Marks marks, std::string system_text);

  void AddSpecial(const std::string& token, Ids& ids) const;
  // All up to the turn's end.
  Ids Open(Turn::Role role, std::string_view text) const;
  void AddTurn(Turn::Role role, const std::string& text,
               Transcript& transcript) const;

  Tokenizer tokenizer_;
  Marks marks_;
  std::string system_text_;
  Ids stops_;
};

}  // namespace vla::lm

#endif  // VLA_WORKER_MODELS_LM_CHAT_H_
