#include "worker/text/tokenizer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "utf8_validity.h"
#include "worker/text/added_tokens.h"
#include "worker/text/bpe.h"
#include "worker/text/byte_alphabet.h"
#include "worker/text/json_fields.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/text_normalizer.h"
#include "worker/text/unicode.h"

namespace vla {
namespace {

using text::AddedToken;
using text::Field;
using text::Json;
using text::Unsupported;

// Accepts those that leave the ids of a single text as they are, and CLIP's,
// whose two tokens the model adds itself.
absl::Status CheckPostProcessor(const Json& json) {
  const Json& type = Field(json, "type");
  if (json.is_null() || type == "ByteLevel") return absl::OkStatus();
  if (type == "RobertaProcessing" && Field(json, "cls").is_array() &&
      !json["cls"].empty() && json["cls"][0] == "<|startoftext|>")
    return absl::OkStatus();
  if (const Json& parts = Field(json, "processors");
      type == "Sequence" && parts.is_array()) {
    for (const Json& part : parts) {
      VLA_RETURN_IF_ERROR(CheckPostProcessor(part));
    }
    return absl::OkStatus();
  }
  if (const Json& single = Field(json, "single");
      type == "TemplateProcessing" && single.is_array() && single.size() == 1 &&
      Field(Field(single[0], "Sequence"), "id") == "A") {
    return absl::OkStatus();
  }
  return Unsupported("post_processor", json, "one that adds no tokens");
}

// The parts that are either harmless or refused.
absl::Status CheckOtherParts(const Json& json) {
  VLA_RETURN_IF_ERROR(text::CheckKeys(
      json, {"version", "truncation", "padding", "added_tokens", "normalizer",
             "pre_tokenizer", "model", "post_processor", "decoder"}));
  if (json.contains("version") && json["version"] != "1.0") {
    return Unsupported("version", json["version"], "1.0");
  }
  for (const char* key : {"truncation", "padding"}) {
    if (!Field(json, key).is_null()) return Unsupported(key, json[key], "null");
  }
  if (const Json& decoder = Field(json, "decoder");
      Field(decoder, "type") != "ByteLevel") {
    return Unsupported("decoder", decoder, "ByteLevel");
  }
  return CheckPostProcessor(Field(json, "post_processor"));
}

}  // namespace

struct Tokenizer::Stages {
  Stages(text::Bpe model, text::PreTokenizer splitter)
      : bpe(std::make_shared<const text::Bpe>(std::move(model))),
        pre_tokenizer(std::move(splitter)),
        size(bpe->size()) {
    std::ranges::transform(
        text::ByteAlphabet(), byte_ids.begin(),
        [&](const std::string& character) { return bpe->Find(character); });
    std::ranges::transform(text::ByteAlphabet(), last_byte_ids.begin(),
                           [&](const std::string& character) {
                             return bpe->Find(character + bpe->suffix());
                           });
  }

  // Its id must be the one that `tokenizers` would give it, whatever the file
  // says: that in the vocabulary, or else the next.
  absl::Status Add(AddedToken token) {
    if (token.content.empty() || token.content.size() > AddedToken::kMaxBytes ||
        !utf8_range::IsStructurallyValid(token.content)) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(token.content), " is not 1 to ",
                       AddedToken::kMaxBytes, " bytes of UTF-8"));
    }
    if (!added_ids.emplace(token.content, token.id).second) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(token.content), " is listed twice"));
    }
    const std::optional<int64_t> known = bpe->Find(token.content);
    if (token.id != known.value_or(size)) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(token.content), " has the id ", token.id,
                       ", but its place gives it ", known.value_or(size)));
    }
    if (!known) ++size;
    added.emplace(token.id, std::move(token));
    return absl::OkStatus();
  }

  absl::Status AddAll(const Json& list) {
    if (!list.is_null() && !list.is_array()) {
      return absl::InvalidArgumentError("expected a list");
    }
    for (const Json& entry : list) {
      VLA_ASSIGN_OR_RETURN(AddedToken token, AddedToken::FromJson(entry));
      VLA_RETURN_IF_ERROR(Add(std::move(token)));
    }
    return absl::OkStatus();
  }

  void MakeFinders() {
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normalized;
    for (const auto& [id, token] : added) {
      (token.normalized ? normalized : raw).push_back(token);
    }
    for (AddedToken& token : normalized) {
      token.content = normalizer.Apply(token.content).value_or(token.content);
    }
    std::erase_if(normalized, [](const AddedToken& token) {
      return token.content.empty();
    });
    raw_finder = text::AddedTokenFinder(std::move(raw));
    normalized_finder = text::AddedTokenFinder(std::move(normalized));
  }

  void EncodeWord(std::string_view word, std::vector<int64_t>& ids) const {
    if (bpe->ignore_merges()) {
      if (const auto whole = bpe->Find(text::ToByteAlphabet(word))) {
        ids.push_back(*whole);
        return;
      }
    }
    std::vector<int32_t> spelt;
    spelt.reserve(word.size());
    for (const char& byte : word) {
      const auto& table = &byte == &word.back() ? last_byte_ids : byte_ids;
      if (const auto id = table[static_cast<uint8_t>(byte)]) {
        spelt.push_back(*id);
      }
    }
    bpe->Merge(spelt, ids);
  }

  absl::Status EncodeNormalized(std::string_view part, bool find_special,
                                std::vector<int64_t>& ids) const {
    for (const auto& segment : normalized_finder.Split(part, find_special)) {
      if (segment.id) ids.push_back(*segment.id);
      VLA_ASSIGN_OR_RETURN(const auto words, pre_tokenizer.Split(segment.text));
      for (const std::string& word : words) EncodeWord(word, ids);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<int64_t>> Encode(std::string_view input,
                                              bool find_special) const {
    if (std::ssize(input) > kMaxTextBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the text ", Quoted(input), " is longer than ",
                       kMaxTextBytes, " bytes; shorten it"));
    }
    if (const size_t valid = utf8_range::SpanStructurallyValid(input);
        valid != input.size()) {
      return absl::InvalidArgumentError(absl::StrCat("the text ", Quoted(input),
                                                     " is not UTF-8 at byte ",
                                                     valid, "; convert it"));
    }
    std::vector<int64_t> ids;
    for (const auto& segment : raw_finder.Split(input, find_special)) {
      if (segment.id) ids.push_back(*segment.id);
      VLA_ASSIGN_OR_RETURN(const std::string normal,
                           normalizer.Apply(segment.text));
      VLA_RETURN_IF_ERROR(EncodeNormalized(normal, find_special, ids));
    }
    return ids;
  }

  std::shared_ptr<const text::Bpe> bpe;
  std::array<std::optional<int32_t>, 256> byte_ids;
  std::array<std::optional<int32_t>, 256> last_byte_ids;
  text::PreTokenizer pre_tokenizer;
  text::TextNormalizer normalizer;
  int64_t size;
  std::map<int64_t, AddedToken> added;
  absl::flat_hash_map<std::string, int64_t> added_ids;
  text::AddedTokenFinder raw_finder;
  text::AddedTokenFinder normalized_finder;
  // The file without its model and added tokens, to be written back.
  Json other_parts;
};

Tokenizer::Tokenizer(Stages stages) {
  stages.MakeFinders();
  stages_ = std::make_shared<const Stages>(std::move(stages));
}

absl::StatusOr<Tokenizer> Tokenizer::FromJson(std::string_view json) {
  if (std::ssize(json) > kMaxFileBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("larger than ", FormatBytes(kMaxFileBytes)));
  }
  VLA_ASSIGN_OR_RETURN(Json file, text::ParseLargeObject(json));
  VLA_ASSIGN_OR_RETURN(
      text::Bpe bpe,
      WithContext(text::Bpe::FromJson(Field(file, "model")), "model"));
  VLA_ASSIGN_OR_RETURN(
      text::PreTokenizer pre_tokenizer,
      WithContext(text::PreTokenizer::FromJson(Field(file, "pre_tokenizer")),
                  "pre_tokenizer"));
  VLA_RETURN_IF_ERROR(CheckOtherParts(file));
  Stages stages(std::move(bpe), std::move(pre_tokenizer));
  VLA_ASSIGN_OR_RETURN(stages.normalizer, text::TextNormalizer::FromJson(
                                              Field(file, "normalizer")));
  VLA_RETURN_IF_ERROR(
      WithContext(stages.AddAll(Field(file, "added_tokens")), "added_tokens"));
  file.erase("model");
  file.erase("added_tokens");
  stages.other_parts = std::move(file);
  return Tokenizer(std::move(stages));
}

Tokenizer Tokenizer::Bytes() {
  return *FromJson(text::ByteLevelFile(text::BpeJson(text::ByteAlphabet(), {}),
                                       /*use_regex=*/false));
}

absl::StatusOr<Tokenizer> Tokenizer::WithSpecialTokens(
    std::span<const std::string> tokens) const {
  Stages stages = *stages_;
  for (const std::string& token : tokens) {
    if (const auto found = stages.added_ids.find(token);
        found != stages.added_ids.end()) {
      stages.added[found->second].special = true;
    } else if (stages.bpe->Find(token)) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(token),
                       " is an ordinary token; give the new one another name"));
    } else {
      VLA_RETURN_IF_ERROR(
          stages.Add({.id = stages.size, .content = token, .special = true}));
    }
  }
  return Tokenizer(std::move(stages));
}

int64_t Tokenizer::size() const { return stages_->size; }

absl::StatusOr<int64_t> Tokenizer::IdOf(std::string_view token) const {
  const auto found = stages_->added_ids.find(token);
  if (found != stages_->added_ids.end()) return found->second;
  return absl::NotFoundError(
      absl::StrCat("the tokenizer has no added token ", Quoted(token),
                   "; use the tokenizer that belongs to the model"));
}

absl::StatusOr<std::vector<int64_t>> Tokenizer::Encode(
    std::string_view text) const {
  return stages_->Encode(text, /*find_special=*/false);
}

absl::StatusOr<std::vector<int64_t>> Tokenizer::EncodeTemplate(
    std::string_view text) const {
  return stages_->Encode(text, /*find_special=*/true);
}

absl::StatusOr<std::string> Tokenizer::Decode(
    std::span<const int64_t> ids) const {
  VLA_ASSIGN_OR_RETURN(const std::string bytes, DecodeBytes(ids));
  return text::RepairUtf8(bytes);
}

absl::StatusOr<std::string> Tokenizer::DecodeBytes(
    std::span<const int64_t> ids) const {
  std::string bytes;
  for (const int64_t id : ids) {
    if (id < 0 || id >= size()) {
      return absl::OutOfRangeError(absl::StrCat(
          "the id ", id, " is not among the tokenizer's ", size()));
    }
    const auto added = stages_->added.find(id);
    bytes += added != stages_->added.end()
                 ? added->second.content
                 : text::FromByteAlphabet(stages_->bpe->Token(id));
  }
  return bytes;
}

std::string Tokenizer::ToJson() const {
  Json file = stages_->other_parts;
  file["model"] = stages_->bpe->ToJson();
  Json& added = file["added_tokens"] = Json::array();
  for (const auto& [id, token] : stages_->added) {
    added.push_back(token.ToJson());
  }
  return file.dump();
}

std::map<std::string, std::string> Tokenizer::Files(
    const std::map<std::string, std::string>& settings) const {
  Json config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                 {"clean_up_tokenization_spaces", false},
                 {"added_tokens_decoder", Json::object()}};
  for (const auto& [id, token] : stages_->added) {
    Json entry = token.ToJson();
    entry.erase("id");
    config["added_tokens_decoder"][absl::StrCat(id)] = std::move(entry);
  }
  for (const auto& [key, value] : settings) {
    config[key] = text::RepairUtf8(value);
  }
  return {{"tokenizer.json", ToJson()},
          {"tokenizer_config.json", config.dump(2)},
          {"vocab.json", stages_->bpe->ToJson()["vocab"].dump()},
          {"merges.txt", stages_->bpe->MergesText()}};
}

}  // namespace vla
