#include "worker/text/tokenizer.h"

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
#include "worker/text/post_processor.h"
#include "worker/text/pre_tokenizer.h"
#include "worker/text/text_normalizer.h"
#include "worker/text/token_decoder.h"
#include "worker/text/unicode.h"
#include "worker/text/unigram.h"
#include "worker/text/word_model.h"

namespace vla {
namespace {

using text::AddedToken;
using text::Field;
using text::Json;
using text::Unsupported;

absl::StatusOr<std::shared_ptr<const text::WordModel>> ReadWordModel(
    const Json& json, bool byte_level) {
  // Older files leave the type out.
  const Json& type = Field(json, "type");
  if (!byte_level &&
      (type == "Unigram" || (type.is_null() && json.contains("unk_id")))) {
    VLA_ASSIGN_OR_RETURN(auto unigram, text::Unigram::FromJson(json));
    return std::make_shared<const text::Unigram>(std::move(unigram));
  }
  VLA_ASSIGN_OR_RETURN(auto bpe, text::Bpe::FromJson(json, byte_level));
  return std::make_shared<const text::Bpe>(std::move(bpe));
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
    if (const Json& value = Field(json, key);
        !value.is_null() && !value.is_object()) {
      return Unsupported(key, value, "null or an object");
    }
  }
  return absl::OkStatus();
}

}  // namespace

struct Tokenizer::Stages {
  Stages(std::shared_ptr<const text::WordModel> words,
         text::PreTokenizer splitter, text::TokenDecoder joiner)
      : model(std::move(words)),
        pre_tokenizer(std::move(splitter)),
        decoder(std::move(joiner)),
        size(model->size()) {}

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
    const std::optional<int64_t> known = model->Find(token.content);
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
      if (token.special && id < model->size()) barred.insert(id);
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

  absl::Status EncodeNormalized(std::string_view part, bool find_special,
                                bool at_start,
                                std::vector<int64_t>& ids) const {
    for (const auto& segment : normalized_finder.Split(part, find_special)) {
      if (segment.id) ids.push_back(*segment.id);
      VLA_ASSIGN_OR_RETURN(
          const auto words,
          pre_tokenizer.Split(segment.text,
                              at_start && segment.text.data() == part.data()));
      for (const std::string& word : words) model->Encode(word, barred, ids);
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
      const bool at_start = segment.text.data() == input.data();
      VLA_RETURN_IF_ERROR(
          EncodeNormalized(normal, find_special, at_start, ids));
    }
    return ids;
  }

  std::shared_ptr<const text::WordModel> model;
  text::PreTokenizer pre_tokenizer;
  text::TokenDecoder decoder;
  text::TextNormalizer normalizer;
  text::PostProcessor post_processor;
  int64_t size;
  std::map<int64_t, AddedToken> added;
  absl::flat_hash_map<std::string, int64_t> added_ids;
  // The special tokens that the model could spell.
  text::IdSet barred;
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
      text::PreTokenizer pre_tokenizer,
      WithContext(text::PreTokenizer::FromJson(Field(file, "pre_tokenizer")),
                  "pre_tokenizer"));
  VLA_RETURN_IF_ERROR(CheckOtherParts(file));
  const bool byte_level = pre_tokenizer.byte_level();
  VLA_ASSIGN_OR_RETURN(
      auto model,
      WithContext(ReadWordModel(Field(file, "model"), byte_level), "model"));
  VLA_ASSIGN_OR_RETURN(auto decoder, text::TokenDecoder::FromJson(
                                         Field(file, "decoder"), byte_level,
                                         model->byte_fallback()));
  Stages stages(std::move(model), std::move(pre_tokenizer), std::move(decoder));
  VLA_ASSIGN_OR_RETURN(stages.normalizer, text::TextNormalizer::FromJson(
                                              Field(file, "normalizer")));
  if (stages.pre_tokenizer.marks_start() && !stages.normalizer.keeps_start()) {
    return Unsupported("pre_tokenizer: Metaspace: prepend_scheme", "first",
                       "always with a normalizer that can remove characters");
  }
  VLA_RETURN_IF_ERROR(
      WithContext(stages.AddAll(Field(file, "added_tokens")), "added_tokens"));
  VLA_ASSIGN_OR_RETURN(
      stages.post_processor,
      WithContext(text::PostProcessor::FromJson(Field(file, "post_processor"),
                                                stages.size),
                  "post_processor"));
  // A model cuts and pads its own prompts.
  file["truncation"] = nullptr;
  file["padding"] = nullptr;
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
    } else if (stages.model->Find(token)) {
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

const std::vector<int64_t>& Tokenizer::leading_tokens() const {
  return stages_->post_processor.leading;
}

const std::vector<int64_t>& Tokenizer::trailing_tokens() const {
  return stages_->post_processor.trailing;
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
    VLA_ASSIGN_OR_RETURN(const std::string token, TokenBytes(id));
    bytes += token;
  }
  stages_->decoder.StripStart(bytes);
  return bytes;
}

absl::StatusOr<std::string> Tokenizer::TokenBytes(int64_t id) const {
  if (id < 0 || id >= size()) {
    return absl::OutOfRangeError(
        absl::StrCat("the id ", id, " is not among the tokenizer's ", size()));
  }
  const auto found = stages_->added.find(id);
  const bool added = found != stages_->added.end();
  return stages_->decoder.Bytes(
      added ? found->second.content : stages_->model->tokens()[id], added);
}

std::string Tokenizer::ToJson() const {
  Json file = stages_->other_parts;
  file["model"] = stages_->model->ToJson();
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
  std::map<std::string, std::string> files = {
      {"tokenizer.json", ToJson()}, {"tokenizer_config.json", config.dump(2)}};
  if (const auto* bpe = dynamic_cast<const text::Bpe*>(stages_->model.get());
      bpe != nullptr && stages_->pre_tokenizer.byte_level()) {
    files["vocab.json"] = bpe->ToJson()["vocab"].dump();
    files["merges.txt"] = bpe->MergesText();
  }
  return files;
}

}  // namespace vla
