#include "worker/models/qwen/chat.h"

#include <algorithm>
#include <array>
#include <map>

#include "common/base/status.h"
#include "worker/models/sources.h"

namespace vla::qwen {
namespace {

constexpr int64_t kAxes = 3;
// [picture tokens]: their slots, stack by stack.
constexpr char kPictureSlots[] = "picture_slots";

// The pictures of one size: [count, height, width, 3].
std::string StackKey(size_t number) {
  return absl::StrCat("pictures/", number);
}

nn::PictureSize SizeOf(const at::Tensor& picture) {
  return {picture.size(0), picture.size(1)};
}

const char* RoleLine(Turn::Role role) {
  if (role == Turn::Role::kSystem) return "system\n";
  return role == Turn::Role::kUser ? "user\n" : kAssistantRole;
}

void CollatePictures(std::span<const Sequence> sequences, const Chat& chat,
                     int64_t length, TensorMap& batch) {
  std::map<nn::PictureSize, std::vector<std::pair<at::Tensor, int64_t>>> sized;
  for (int64_t i = 0; i < std::ssize(sequences); ++i) {
    for (const auto& [picture, first] : sequences[i].pictures)
      sized[SizeOf(picture)].emplace_back(picture, i * length + first);
  }
  std::vector<int64_t> slots;
  size_t number = 0;
  for (const auto& [size, pictures] : sized) {
    std::vector<at::Tensor> stack;
    for (const auto& [picture, first] : pictures) {
      stack.push_back(picture);
      for (int64_t i = 0; i < chat.TokensOf(size) - 2; ++i)
        slots.push_back(first + i);
    }
    batch[StackKey(number++)] = at::stack(stack);
  }
  batch[kPictureSlots] = at::tensor(slots);
}

}  // namespace

std::vector<std::string> SpecialTokens() {
  return {"<|endoftext|>",    "<|im_start|>",   "<|im_end|>",
          "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"};
}

void Sequence::Append(std::span<const int64_t> tokens, bool learnt) {
  for (const int64_t token : tokens) {
    if (learnt) labels.push_back(size());
    ids.push_back(token);
    positions.insert(positions.end(), kAxes, next_position++);
  }
}

Chat::Chat(Tokenizer tokenizer, const Ids& ids, int64_t token_side)
    : tokenizer_(std::move(tokenizer)),
      ids_(ids),
      token_side_(token_side),
      newline_(Encode("\n")) {}

absl::StatusOr<Chat> Chat::Create(Tokenizer tokenizer, int64_t token_side) {
  std::vector<int64_t> ids;
  for (const std::string& token : SpecialTokens()) {
    VLA_ASSIGN_OR_RETURN(ids.emplace_back(), tokenizer.IdOf(token));
  }
  return Chat(std::move(tokenizer),
              {ids[0], ids[1], ids[2], ids[3], ids[4], ids[5]}, token_side);
}

std::vector<int64_t> Chat::Encode(std::string_view text) const {
  return EncodeLeniently(tokenizer_, text);
}

int64_t Chat::TokensOf(nn::PictureSize size) const {
  return size.height / token_side_ * (size.width / token_side_) + 2;
}

void Chat::AppendPicture(const at::Tensor& picture, Sequence& sequence) const {
  const int64_t rows = picture.size(0) / token_side_;
  const int64_t columns = picture.size(1) / token_side_;
  sequence.Append(ids_.vision_start);
  sequence.pictures.emplace_back(picture, sequence.size());
  const int64_t origin = sequence.next_position;
  for (int64_t i = 0; i < rows * columns; ++i) {
    sequence.ids.push_back(ids_.picture);
    sequence.positions.insert(
        sequence.positions.end(),
        {origin, origin + i / columns, origin + i % columns});
  }
  sequence.next_position += std::max(rows, columns);
  sequence.Append(ids_.vision_end);
}

void Chat::EndTurn(Sequence& sequence, bool learnt) const {
  sequence.Append(ids_.turn_end, learnt);
  sequence.Append(newline_, learnt);
}

// Adds to a sequence until something does not fit.
class Chat::Writer {
 public:
  Writer(const Chat& chat, const nn::PictureFitter& fitter, int64_t max_length)
      : chat_(chat), fitter_(fitter), max_length_(max_length) {}

  void AddTurn(std::string text, std::span<const Turn::Part> parts,
               bool learnt) {
    AddTokens({&chat_.ids_.turn_start, 1}, false);
    // When the model answers, its prompt has ended with the role.
    if (learnt) AddText(std::exchange(text, ""), false);
    for (const Turn::Part& part : parts) {
      if (const auto* words = std::get_if<std::string>(&part)) {
        text += *words;
      } else {
        AddText(std::exchange(text, ""), learnt);
        AddPicture(std::get<at::Tensor>(part));
      }
    }
    AddText(text, learnt);
    AddTokens({&chat_.ids_.turn_end, 1}, learnt);
    AddTokens(chat_.newline_, learnt);
  }

  Sequence Finish() { return std::move(sequence_); }

 private:
  void AddTokens(std::span<const int64_t> tokens, bool learnt) {
    if (sequence_.truncated) return;
    const auto room = static_cast<size_t>(max_length_ - sequence_.size());
    sequence_.truncated = tokens.size() > room;
    sequence_.Append(tokens.first(std::min(room, tokens.size())), learnt);
  }

  void AddText(std::string_view text, bool learnt) {
    if (!sequence_.truncated) AddTokens(chat_.Encode(text), learnt);
  }

  void AddPicture(const at::Tensor& picture) {
    sequence_.truncated |=
        sequence_.size() + chat_.TokensOf(fitter_.FittedSize(SizeOf(picture))) >
        max_length_;
    if (!sequence_.truncated)
      chat_.AppendPicture(fitter_.Fit(picture.unsqueeze(0))[0], sequence_);
  }

  const Chat& chat_;
  const nn::PictureFitter& fitter_;
  int64_t max_length_;
  Sequence sequence_;
};

Sequence Chat::Write(const Conversation& conversation,
                     const nn::PictureFitter& fitter,
                     int64_t max_length) const {
  Writer writer(*this, fitter, max_length);
  if (conversation.empty() || conversation[0].role != Turn::Role::kSystem)
    writer.AddTurn(kDefaultSystemTurn, {}, false);
  for (const Turn& turn : conversation) {
    writer.AddTurn(RoleLine(turn.role), turn.parts,
                   turn.role == Turn::Role::kAssistant);
  }
  return writer.Finish();
}

TensorMap Collate(std::span<const Sequence> sequences, const Chat& chat) {
  const int64_t count = std::ssize(sequences);
  int64_t length = 0;
  for (const Sequence& sequence : sequences)
    length = std::max(length, sequence.size());
  std::vector<int64_t> ids(count * length, chat.ids().pad);
  std::vector<int64_t> positions(count * length * kAxes);
  std::map<std::string, std::vector<int64_t>> lists = {{kLabels, {}},
                                                       {kLabelSlots, {}}};
  for (int64_t i = 0; i < count; ++i) {
    const Sequence& sequence = sequences[i];
    std::ranges::copy(sequence.ids, ids.begin() + i * length);
    std::ranges::copy(sequence.positions,
                      positions.begin() + i * length * kAxes);
    lists[kLengths].push_back(sequence.size());
    lists[kNextPositions].push_back(sequence.next_position);
    lists[kLabelCounts].push_back(std::ssize(sequence.labels));
    lists[kTruncated].push_back(sequence.truncated ? 1 : 0);
    for (const int64_t label : sequence.labels) {
      lists[kLabels].push_back(sequence.ids[label]);
      lists[kLabelSlots].push_back(i * length + label - 1);
    }
  }
  TensorMap batch = {
      {kIds, at::tensor(ids).view({count, length})},
      {kPositions, at::tensor(positions).view({count, length, kAxes})}};
  for (const auto& [key, list] : lists) batch[key] = at::tensor(list);
  CollatePictures(sequences, chat, length, batch);
  return batch;
}

at::Tensor Embed(const TensorMap& batch, const nn::Embedding& table,
                 const nn::QwenVision& vision) {
  at::Tensor tokens = table.Rows(batch.at(kIds));
  std::vector<at::Tensor> stacks;
  while (batch.contains(StackKey(stacks.size())))
    stacks.push_back(batch.at(StackKey(stacks.size())));
  if (stacks.empty()) return tokens;
  return tokens.flatten(0, 1)
      .index_copy(0, batch.at(kPictureSlots),
                  vision.Forward(stacks).to(at::kFloat))
      .view_as(tokens);
}

}  // namespace vla::qwen
