#include "worker/text/bpe.h"

#include <functional>
#include <queue>

#include "absl/strings/str_split.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/text/byte_alphabet.h"
#include "worker/text/unicode.h"

namespace vla::text {
namespace {

absl::Status CheckOptions(const Json& json, bool byte_level) {
  // Older files leave the type out.
  if (const Json& type = Field(json, "type");
      !type.is_null() && type != "BPE") {
    return Unsupported("type", type,
                       byte_level ? "BPE with ByteLevel" : "BPE or Unigram");
  }
  VLA_RETURN_IF_ERROR(
      CheckKeys(json, {"type", "vocab", "merges", "ignore_merges", "dropout",
                       "unk_token", "fuse_unk", "byte_fallback",
                       "continuing_subword_prefix", "end_of_word_suffix"}));
  Json harmless = {{"dropout", 0}, {"continuing_subword_prefix", ""}};
  if (byte_level) {
    harmless["byte_fallback"] = false;
  } else {
    harmless["end_of_word_suffix"] = "";
  }
  for (const auto& [key, off] : harmless.items()) {
    const Json& value = Field(json, key);
    if (!value.is_null() && value != off) {
      return Unsupported(key, value, "a tokenizer without it");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ReadTokens(const Json& json) {
  if (!json.is_object() || json.empty()) {
    return absl::InvalidArgumentError("expected an object of tokens and ids");
  }
  std::vector<std::string> tokens(json.size());
  std::vector<bool> taken(json.size());
  for (const auto& [token, value] : json.items()) {
    const size_t id =
        value.is_number_unsigned() ? value.get<size_t>() : SIZE_MAX;
    if (id >= taken.size() || taken[id]) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(token), " needs an id of its own, from 0 to ",
                       taken.size() - 1));
    }
    taken[id] = true;
    tokens[id] = token;
  }
  return tokens;
}

absl::Status NotInVocabulary(std::string_view token) {
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(token), " is not in the vocabulary"));
}

}  // namespace

Json BpeJson(std::span<const std::string> tokens,
             std::span<const TokenPair> merges) {
  Json vocabulary = Json::object();
  for (size_t id = 0; id < tokens.size(); ++id) vocabulary[tokens[id]] = id;
  Json pairs = Json::array();
  for (const auto& [left, right] : merges) {
    pairs.push_back(Json::array({tokens[left], tokens[right]}));
  }
  Json json = {{"type", "BPE"}};
  json["vocab"] = std::move(vocabulary);
  json["merges"] = std::move(pairs);
  return json;
}

absl::StatusOr<Bpe> Bpe::FromJson(const Json& json, bool byte_level) {
  VLA_RETURN_IF_ERROR(CheckOptions(json, byte_level));
  Bpe bpe;
  bpe.byte_level_ = byte_level;
  VLA_ASSIGN_OR_RETURN(bpe.ignore_merges_,
                       FlagField(json, "ignore_merges", false));
  VLA_ASSIGN_OR_RETURN(const bool fallback,
                       FlagField(json, "byte_fallback", false));
  VLA_ASSIGN_OR_RETURN(auto tokens,
                       WithContext(ReadTokens(Field(json, "vocab")), "vocab"));
  VLA_RETURN_IF_ERROR(bpe.SetVocabulary(std::move(tokens), fallback));
  VLA_RETURN_IF_ERROR(byte_level ? bpe.ReadByteOptions(json)
                                 : bpe.ReadCharacterOptions(json));
  const Json& merges = Field(json, "merges");
  if (!merges.is_array()) {
    return absl::InvalidArgumentError("merges: expected a list");
  }
  bpe.rules_.reserve(merges.size());
  for (size_t i = 0; i < merges.size(); ++i) {
    if (const absl::Status status = bpe.AddMerge(merges[i]); !status.ok()) {
      return WithContext(status, absl::StrCat("merges.", i));
    }
  }
  return bpe;
}

absl::Status Bpe::ReadByteOptions(const Json& json) {
  if (const Json& suffix = Field(json, "end_of_word_suffix");
      suffix.is_string())
    suffix_ = suffix.get<std::string>();
  // With a token for every byte, nothing is ever unknown.
  bool complete = true;
  for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
    byte_ids_[byte] = Find(ByteAlphabet()[byte]);
    last_byte_ids_[byte] = Find(ByteAlphabet()[byte] + suffix_);
    complete = complete && byte_ids_[byte] && last_byte_ids_[byte];
  }
  for (const char* key : {"unk_token", "end_of_word_suffix"}) {
    if (const Json& value = Field(json, key);
        !complete && !value.is_null() && value != Json(""))
      return Unsupported(key, value, "a vocabulary that has every byte");
  }
  return absl::OkStatus();
}

absl::Status Bpe::ReadCharacterOptions(const Json& json) {
  VLA_ASSIGN_OR_RETURN(fuse_unknown_, FlagField(json, "fuse_unk", false));
  if (Field(json, "unk_token").is_null()) return absl::OkStatus();
  VLA_ASSIGN_OR_RETURN(const std::string token, StringField(json, "unk_token"));
  unknown_ = Find(token);
  return unknown_ ? absl::OkStatus()
                  : WithContext(NotInVocabulary(token), "unk_token");
}

absl::Status Bpe::AddMerge(const Json& json) {
  std::vector<std::string> parts;
  if (json.is_string()) {
    parts = absl::StrSplit(json.get_ref<const std::string&>(),
                           absl::MaxSplits(' ', 2));
  } else if (json.is_array() && json.size() == 2 && json[0].is_string() &&
             json[1].is_string()) {
    json.get_to(parts);
  }
  if (parts.size() != 2) {
    return absl::InvalidArgumentError(R"(expected "A B" or ["A", "B"])");
  }
  parts.push_back(parts[0] + parts[1]);
  std::vector<int32_t> ids;
  for (const std::string& part : parts) {
    const std::optional<int32_t> id = Find(part);
    if (!id) return NotInVocabulary(part);
    ids.push_back(*id);
  }
  rules_[{ids[0], ids[1]}] = {static_cast<int32_t>(merges_.size()), ids[2]};
  merges_.emplace_back(ids[0], ids[1]);
  return absl::OkStatus();
}

Json Bpe::ToJson() const {
  Json json = BpeJson(tokens(), merges_);
  json["ignore_merges"] = ignore_merges_;
  if (!suffix_.empty()) json["end_of_word_suffix"] = suffix_;
  if (unknown_) json["unk_token"] = tokens()[*unknown_];
  if (fuse_unknown_) json["fuse_unk"] = true;
  if (byte_fallback()) json["byte_fallback"] = true;
  return json;
}

std::string Bpe::MergesText() const {
  std::string text = "#version: 0.2\n";
  for (const auto& [left, right] : merges_) {
    absl::StrAppend(&text, tokens()[left], " ", tokens()[right], "\n");
  }
  return text;
}

void Bpe::Encode(std::string_view word, const IdSet& barred,
                 std::vector<int64_t>& ids) const {
  if (ignore_merges_) {
    const auto whole = byte_level_ ? Find(ToByteAlphabet(word)) : Find(word);
    if (whole && !barred.contains(*whole)) {
      ids.push_back(*whole);
      return;
    }
  }
  Merge(byte_level_ ? SpellBytes(word, barred) : SpellCharacters(word, barred),
        barred, ids);
}

std::vector<int32_t> Bpe::SpellBytes(std::string_view word,
                                     const IdSet& barred) const {
  std::vector<int32_t> spelt;
  spelt.reserve(word.size());
  for (const char& byte : word) {
    const auto& table = &byte == &word.back() ? last_byte_ids_ : byte_ids_;
    const auto id = table[static_cast<uint8_t>(byte)];
    if (id && !barred.contains(*id)) spelt.push_back(*id);
  }
  return spelt;
}

std::vector<int32_t> Bpe::SpellCharacters(std::string_view word,
                                          const IdSet& barred) const {
  std::vector<int32_t> spelt;
  while (!word.empty()) {
    const std::string_view character = FirstCharacter(word);
    word.remove_prefix(character.size());
    if (const auto id = Find(character); id && !barred.contains(*id)) {
      spelt.push_back(*id);
    } else if (!AppendBytes(character, barred, spelt) && unknown_ &&
               (!fuse_unknown_ || spelt.empty() || spelt.back() != *unknown_)) {
      spelt.push_back(*unknown_);
    }
  }
  return spelt;
}

void Bpe::Merge(std::span<const int32_t> word, const IdSet& barred,
                std::vector<int64_t>& ids) const {
  // A linked list, from which a merge drops the right one of its two tokens.
  struct Node {
    int32_t id;
    int32_t previous;
    int32_t next;
  };
  constexpr int32_t kDropped = -1;
  const auto end = static_cast<int32_t>(word.size());
  std::vector<Node> nodes(end);
  for (int32_t i = 0; i < end; ++i) nodes[i] = {word[i], i - 1, i + 1};

  const auto rule_at = [&](int32_t left) -> const Rule* {
    if (left < 0 || nodes[left].next == end) return nullptr;
    const auto found =
        rules_.find(TokenPair(nodes[left].id, nodes[nodes[left].next].id));
    if (found == rules_.end() || barred.contains(found->second.result)) {
      return nullptr;
    }
    return &found->second;
  };
  using Candidate = std::pair<int32_t, int32_t>;  // Rank, then place.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto offer = [&](int32_t left) {
    if (const Rule* rule = rule_at(left)) queue.emplace(rule->rank, left);
  };
  for (int32_t i = 0; i < end; ++i) offer(i);

  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    // Another merge may have taken one of the two since.
    const Rule* rule = rule_at(left);
    if (rule == nullptr || rule->rank != rank) continue;
    Node& node = nodes[left];
    nodes[node.next].id = kDropped;
    node.id = rule->result;
    node.next = nodes[node.next].next;
    if (node.next != end) nodes[node.next].previous = left;
    offer(node.previous);
    offer(left);
  }
  for (int32_t i = 0; i != end; i = nodes[i].next) ids.push_back(nodes[i].id);
}

}  // namespace vla::text
