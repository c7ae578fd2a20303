#include "worker/text/pre_tokenizer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_replace.h"
#include "common/base/status.h"
#include "worker/text/unicode.h"

namespace vla::text {
namespace {

constexpr size_t kMaxSteps = 16;

// GPT-2's, which ByteLevel implies.
constexpr std::string_view kWordPattern =
    R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)";

struct Piece {
  std::string_view text;
  bool matched;
};

// The matches, and what lies between them.
std::vector<Piece> Pieces(std::string_view text,
                          const std::vector<std::string_view>& matches) {
  std::vector<Piece> pieces;
  for (const std::string_view match : matches) {
    const size_t gap = match.data() - text.data();
    if (gap > 0) pieces.push_back({text.substr(0, gap), false});
    pieces.push_back({match, true});
    text.remove_prefix(gap + match.size());
  }
  if (!text.empty()) pieces.push_back({text, false});
  return pieces;
}

}  // namespace

absl::StatusOr<Pattern> ReadPattern(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"Regex", "String"}));
  const bool literal = json.contains("String");
  VLA_ASSIGN_OR_RETURN(const std::string source,
                       StringField(json, literal ? "String" : "Regex"));
  return literal ? Pattern::Literal(source) : Pattern::Compile(source);
}

absl::StatusOr<Metaspace> Metaspace::FromJson(const Json& json) {
  // Older files have the last two.
  VLA_RETURN_IF_ERROR(
      CheckKeys(json, {"type", "replacement", "prepend_scheme", "split",
                       "add_prefix_space", "str_rep"}));
  Metaspace result;
  VLA_ASSIGN_OR_RETURN(result.mark, StringField(json, "replacement"));
  if (result.mark.empty() || FirstCharacter(result.mark) != result.mark) {
    return absl::InvalidArgumentError("replacement: expected one character");
  }
  VLA_ASSIGN_OR_RETURN(result.split, FlagField(json, "split", true));
  VLA_ASSIGN_OR_RETURN(result.prepend,
                       FlagField(json, "add_prefix_space", true));
  const Json& scheme = Field(json, "prepend_scheme");
  if (scheme == "never") {
    result.prepend = false;
  } else if (scheme == "first") {
    result.first_only = true;
  } else if (!scheme.is_null() && scheme != "always") {
    return Unsupported("prepend_scheme", scheme, "always, first or never");
  }
  return result;
}

absl::StatusOr<PreTokenizer> PreTokenizer::FromJson(const Json& json) {
  PreTokenizer result;
  if (!json.is_null()) VLA_RETURN_IF_ERROR(result.Add(json));
  return result;
}

absl::Status PreTokenizer::Add(const Json& json) {
  VLA_ASSIGN_OR_RETURN(const std::string type, StringField(json, "type"));
  if (type == "Sequence") {
    VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "pretokenizers"}));
    const Json& parts = Field(json, "pretokenizers");
    if (!parts.is_array()) {
      return absl::InvalidArgumentError("pretokenizers: expected a list");
    }
    for (const Json& part : parts) VLA_RETURN_IF_ERROR(Add(part));
    return absl::OkStatus();
  }
  if (has_last_step_) {
    return Unsupported("type", type, "ByteLevel or Metaspace last");
  }
  if (steps_.size() == kMaxSteps) {
    return absl::InvalidArgumentError(
        absl::StrCat("more than ", kMaxSteps, " steps"));
  }
  if (type == "Split") return WithContext(AddSplit(json), type);
  if (type == "Digits") return WithContext(AddDigits(json), type);
  if (type == "ByteLevel") return WithContext(AddByteLevel(json), type);
  if (type == "Metaspace") return WithContext(AddMetaspace(json), type);
  if (type == "WhitespaceSplit") {
    return WithContext(AddWhitespaceSplit(json), type);
  }
  return Unsupported(
      "type", type,
      "ByteLevel, Digits, Metaspace, Sequence, Split or WhitespaceSplit");
}

absl::Status PreTokenizer::AddSplit(const Json& json) {
  // In the order of Behavior.
  constexpr std::array<std::string_view, 5> kBehaviors = {
      "Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
      "Contiguous"};
  VLA_RETURN_IF_ERROR(
      CheckKeys(json, {"type", "pattern", "behavior", "invert"}));
  Step& step = steps_.emplace_back();
  VLA_ASSIGN_OR_RETURN(
      step.pattern,
      WithContext(ReadPattern(Field(json, "pattern")), "pattern"));
  VLA_ASSIGN_OR_RETURN(step.invert, FlagField(json, "invert", false));
  VLA_ASSIGN_OR_RETURN(const std::string name, StringField(json, "behavior"));
  const auto* found = std::ranges::find(kBehaviors, name);
  if (found == kBehaviors.end()) {
    return Unsupported("behavior", name, "one such as Isolated");
  }
  step.behavior = static_cast<Behavior>(found - kBehaviors.begin());
  return absl::OkStatus();
}

absl::Status PreTokenizer::AddDigits(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type", "individual_digits"}));
  VLA_ASSIGN_OR_RETURN(const bool individual,
                       FlagField(json, "individual_digits", false));
  VLA_ASSIGN_OR_RETURN(steps_.emplace_back().pattern,
                       Pattern::Compile(individual ? R"(\p{N})" : R"(\p{N}+)"));
  return absl::OkStatus();
}

absl::Status PreTokenizer::AddByteLevel(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(
      json, {"type", "add_prefix_space", "trim_offsets", "use_regex"}));
  byte_level_ = true;
  has_last_step_ = true;
  Step& step = steps_.emplace_back();
  VLA_ASSIGN_OR_RETURN(step.add_prefix_space,
                       FlagField(json, "add_prefix_space", true));
  VLA_ASSIGN_OR_RETURN(const bool split, FlagField(json, "use_regex", true));
  if (split) {
    VLA_ASSIGN_OR_RETURN(step.pattern, Pattern::Compile(kWordPattern));
  }
  return absl::OkStatus();
}

absl::Status PreTokenizer::AddWhitespaceSplit(const Json& json) {
  VLA_RETURN_IF_ERROR(CheckKeys(json, {"type"}));
  Step& step = steps_.emplace_back();
  step.behavior = Behavior::kRemoved;
  VLA_ASSIGN_OR_RETURN(step.pattern, Pattern::Compile(R"(\s+)"));
  return absl::OkStatus();
}

absl::Status PreTokenizer::AddMetaspace(const Json& json) {
  VLA_ASSIGN_OR_RETURN(const Metaspace metaspace, Metaspace::FromJson(json));
  if (metaspace.first_only && !steps_.empty()) {
    return Unsupported("prepend_scheme", "first", "always after another step");
  }
  has_last_step_ = true;
  Step& step = steps_.emplace_back();
  step.behavior = Behavior::kMergedWithNext;
  step.space = metaspace.mark;
  step.add_prefix_space = metaspace.prepend;
  step.prefix_first_only = metaspace.first_only;
  if (metaspace.split) {
    VLA_ASSIGN_OR_RETURN(step.pattern, Pattern::Literal(metaspace.mark));
  }
  return absl::OkStatus();
}

absl::Status PreTokenizer::Step::Apply(std::string text, bool at_start,
                                       std::vector<std::string>& words) const {
  if (space != " ") absl::StrReplaceAll({{" ", space}}, &text);
  if (add_prefix_space && (at_start || !prefix_first_only) &&
      !text.starts_with(space)) {
    text.insert(0, space);
  }
  if (!pattern) {
    words.push_back(std::move(text));
    return absl::OkStatus();
  }
  VLA_ASSIGN_OR_RETURN(const auto matches, pattern->FindAll(text));
  std::optional<bool> previous;
  for (const Piece& piece : Pieces(text, matches)) {
    const bool matched = piece.matched != invert;
    if (behavior == Behavior::kRemoved && matched) continue;
    const bool joins =
        (behavior == Behavior::kContiguous && previous == matched) ||
        (behavior == (matched ? Behavior::kMergedWithPrevious
                              : Behavior::kMergedWithNext) &&
         previous == !matched);
    (joins ? words.back() : words.emplace_back()) += piece.text;
    previous = matched;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> PreTokenizer::Split(
    std::string_view text, bool at_start) const {
  std::vector<std::string> words;
  if (!text.empty()) words.emplace_back(text);
  for (const Step& step : steps_) {
    for (std::string& word : std::exchange(words, {})) {
      VLA_RETURN_IF_ERROR(step.Apply(std::move(word), at_start, words));
    }
  }
  return words;
}

Json ByteLevelJson(bool use_regex) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", false},
          {"trim_offsets", true},
          {"use_regex", use_regex}};
}

std::string ByteLevelFile(const Json& model, bool use_regex) {
  const Json file = {{"version", "1.0"},
                     {"truncation", nullptr},
                     {"padding", nullptr},
                     {"normalizer", nullptr},
                     {"pre_tokenizer", ByteLevelJson(use_regex)},
                     {"model", model},
                     {"post_processor", nullptr},
                     {"decoder", ByteLevelJson(use_regex)}};
  return file.dump();
}

}  // namespace vla::text
