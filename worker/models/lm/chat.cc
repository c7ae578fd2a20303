#include "worker/models/lm/chat.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "worker/models/sources.h"
#include "worker/text/unicode.h"

namespace vla::lm {
namespace {

constexpr std::array kRoleNames = {"system", "user", "assistant"};

void Extend(Ids& ids, const Ids& more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

std::string TextOf(const Turn& turn) {
  std::string text;
  for (const Turn::Part& part : turn.parts) text += std::get<std::string>(part);
  return text;
}

// Jinja reads JSON's escapes.
std::string JinjaLiteral(const std::string& text) {
  return hf::Json(text::RepairUtf8(text)).dump();
}

}  // namespace

std::optional<Settings::ChatLayout> LayoutOf(const Tokenizer& tokenizer) {
  for (const auto layout : {Settings::CHATML, Settings::LLAMA3}) {
    if (std::ranges::all_of(Chat::SpecialTokens(Chat::MarksOf(layout)),
                            [&](const std::string& token) {
                              return tokenizer.IdOf(token).ok();
                            }))
      return layout;
  }
  return std::nullopt;
}

std::string DefaultSystemText(std::string_view chat_template) {
  const std::vector<std::string_view> turns =
      absl::StrSplit(chat_template, "<|im_start|>");
  for (std::string_view turn : turns) {
    if (!absl::ConsumePrefix(&turn, "system\n") &&
        !absl::ConsumePrefix(&turn, "system\\n"))
      continue;
    const size_t end = turn.find("<|im_end|>");
    std::string text;
    // Any of these means that the literal has ended, and an expression begun.
    if (end < turn.find_first_of("{}+~") &&
        absl::CUnescape(turn.substr(0, end), &text))
      return text::RepairUtf8(text);
  }
  return "";
}

absl::Status CheckIsText(std::span<const Turn> turns) {
  for (const Turn& turn : turns) {
    for (const Turn::Part& part : turn.parts) {
      if (std::holds_alternative<std::string>(part)) continue;
      return absl::InvalidArgumentError(
          "a conversation has a picture, and model.lm reads only text; remove "
          "the pictures, or choose a family that sees them");
    }
  }
  return absl::OkStatus();
}

std::span<const Turn> BeforeLastAnswer(const Conversation& conversation) {
  size_t count = conversation.size() - 1;
  while (conversation[count].role != Turn::Role::kAssistant) --count;
  return std::span(conversation).first(count);
}

Chat::Marks Chat::MarksOf(Settings::ChatLayout layout) {
  if (layout == Settings::CHATML)
    return {"", "<|im_start|>", "", "\n", "<|im_end|>", "\n", false};
  return {"<|begin_of_text|>",
          "<|start_header_id|>",
          "<|end_header_id|>",
          "\n\n",
          "<|eot_id|>",
          "",
          true};
}

std::vector<std::string> Chat::SpecialTokens(const Marks& marks) {
  std::vector<std::string> tokens = {marks.start_of_text, marks.before_role,
                                     marks.after_role, marks.end_of_turn};
  std::erase(tokens, "");
  return tokens;
}

absl::StatusOr<Chat> Chat::Create(const Tokenizer& tokenizer,
                                  Settings::ChatLayout layout,
                                  std::string system_text) {
  Marks marks = MarksOf(layout);
  VLA_ASSIGN_OR_RETURN(Tokenizer whole,
                       tokenizer.WithSpecialTokens(SpecialTokens(marks)));
  return Chat(std::move(whole), std::move(marks), std::move(system_text));
}

Chat::Chat(Tokenizer tokenizer, Marks marks, std::string system_text)
    : tokenizer_(std::move(tokenizer)),
      marks_(std::move(marks)),
      system_text_(std::move(system_text)) {
  AddSpecial(marks_.end_of_turn, stops_);
  for (const char* token : {"<|endoftext|>", "<|end_of_text|>", "<|eom_id|>"}) {
    if (const auto id = tokenizer_.IdOf(token); id.ok()) stops_.push_back(*id);
  }
}

bool Chat::IsStop(int64_t id) const {
  return std::ranges::count(stops_, id) > 0;
}

void Chat::AddSpecial(const std::string& token, Ids& ids) const {
  if (!token.empty()) ids.push_back(*tokenizer_.IdOf(token));
}

Ids Chat::Open(Turn::Role role, std::string_view text) const {
  Ids ids;
  AddSpecial(marks_.before_role, ids);
  std::string stretch = kRoleNames[static_cast<size_t>(role)];
  if (!marks_.after_role.empty()) {
    Extend(ids, EncodeLeniently(tokenizer_, std::exchange(stretch, "")));
    AddSpecial(marks_.after_role, ids);
  }
  if (marks_.trims)
    text = text::StripTrailingSpace(text::StripLeadingSpace(text));
  Extend(ids, EncodeLeniently(tokenizer_,
                              absl::StrCat(stretch, marks_.before_text, text)));
  return ids;
}

void Chat::AddTurn(Turn::Role role, const std::string& text,
                   Transcript& transcript) const {
  Ids& ids = transcript.ids;
  const int64_t start = std::ssize(ids);
  const Ids turn = Open(role, text::RepairUtf8(text));
  Extend(ids, turn);
  AddSpecial(marks_.end_of_turn, ids);
  Extend(ids, EncodeLeniently(tokenizer_, marks_.after_turn));
  if (role != Turn::Role::kAssistant) return;
  // A token that joins the opening's newline to the text is the answer's.
  const Ids opening = Open(role, "");
  const int64_t shared =
      std::ranges::mismatch(turn, opening).in1 - turn.begin();
  transcript.answers.emplace_back(start + shared, std::ssize(ids));
}

Chat::Transcript Chat::Spell(std::span<const Turn> turns) const {
  const absl::Status is_text = CheckIsText(turns);
  TORCH_CHECK(is_text.ok(), is_text.message());
  Transcript transcript;
  AddSpecial(marks_.start_of_text, transcript.ids);
  if (!system_text_.empty() &&
      (turns.empty() || turns[0].role != Turn::Role::kSystem))
    AddTurn(Turn::Role::kSystem, system_text_, transcript);
  for (const Turn& turn : turns) AddTurn(turn.role, TextOf(turn), transcript);
  return transcript;
}

Ids Chat::Prompt(std::span<const Turn> turns) const {
  Ids ids = Spell(turns).ids;
  Extend(ids, Open(Turn::Role::kAssistant, ""));
  return ids;
}

std::vector<std::string> Chat::Pieces(std::span<const int64_t> answer) const {
  std::vector<std::string> pieces;
  for (const int64_t id : answer)
    pieces.push_back(IsStop(id) ? "" : tokenizer_.TokenBytes(id).value_or(""));
  return pieces;
}

std::string Chat::Text(std::span<const int64_t> answer) const {
  return absl::StrJoin(Pieces(answer), "");
}

std::string Chat::Template() const {
  const auto opening = [&](const std::string& role) {
    return absl::StrCat(JinjaLiteral(marks_.before_role), " + ", role, " + ",
                        JinjaLiteral(marks_.after_role + marks_.before_text));
  };
  const auto turn = [&](const std::string& role, const std::string& text) {
    return absl::StrCat(
        "{{ ", opening(role), " + ", text, marks_.trims ? " | trim + " : " + ",
        JinjaLiteral(marks_.end_of_turn + marks_.after_turn), " }}");
  };
  std::string text = marks_.start_of_text;
  if (!system_text_.empty()) {
    absl::StrAppend(&text, "{% if messages[0].role != 'system' %}",
                    turn("'system'", JinjaLiteral(system_text_)),
                    "{% endif %}");
  }
  return absl::StrCat(text, "{% for message in messages %}",
                      turn("message.role", "message.content"),
                      "{% endfor %}{% if add_generation_prompt %}{{ ",
                      opening("'assistant'"), " }}{% endif %}");
}

}  // namespace vla::lm
