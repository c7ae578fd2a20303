#include "worker/text/tokenizer.h"

#include <thread>

#include "tests/support/testing.h"
#include "tests/text/reference.h"

namespace vla::test {
namespace {

using Ids = std::vector<int64_t>;
using Names = std::vector<std::string>;

Tokenizer Variant(const std::string& name) {
  return Must(Tokenizer::FromJson(VariantFile(name).dump()));
}

void ExpectReferenceIds(const Tokenizer& tokenizer, const std::string& name) {
  const Json& variant = TextReference()["variants"][name];
  const Names texts = TextReference()["texts"];
  ASSERT_THAT(texts, Not(IsEmpty()));
  EXPECT_EQ(Json(tokenizer.leading_tokens()), variant["leading"]) << name;
  EXPECT_EQ(Json(tokenizer.trailing_tokens()), variant["trailing"]) << name;
  for (size_t i = 0; i < texts.size(); ++i) {
    SCOPED_TRACE(name + ": " + texts[i]);
    const Json& plain = variant["plain"][i];
    const Json& marked = variant["template"][i];
    EXPECT_EQ(Json(Must(tokenizer.Encode(texts[i]))), plain);
    EXPECT_EQ(Json(Must(tokenizer.EncodeTemplate(texts[i]))),
              marked.is_null() ? plain : marked);
  }
}

// A variant with a JSON merge patch.
absl::StatusOr<Tokenizer> Patched(const std::string& name,
                                  std::string_view patch) {
  Json file = VariantFile(name);
  file.merge_patch(Json::parse(patch));
  return Tokenizer::FromJson(file.dump());
}

std::string ErrorWith(std::string_view patch) {
  return ErrorOf(Patched("qwen", patch));
}

std::string Repeated(std::string_view piece, size_t bytes) {
  std::string text;
  while (text.size() + piece.size() <= bytes) text += piece;
  return text;
}

TEST(Tokenizer, GivesTheIdsOfTheTokenizersPackageAlsoAfterBeingWritten) {
  for (const auto& [name, variant] : TextReference()["variants"].items()) {
    const Tokenizer tokenizer = Variant(name);
    ExpectReferenceIds(tokenizer, name);
    ExpectReferenceIds(Must(Tokenizer::FromJson(tokenizer.ToJson())), name);
  }
}

TEST(Tokenizer, ReadsMergesThatAreWrittenAsOneString) {
  Json file = VariantFile("gpt2");
  for (Json& merge : file["model"]["merges"]) {
    merge = merge[0].get<std::string>() + " " + merge[1].get<std::string>();
  }
  ExpectReferenceIds(Must(Tokenizer::FromJson(file.dump())), "gpt2");
}

TEST(Tokenizer, IsSharedByThreads) {
  const Tokenizer tokenizer = Variant("flags");
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { ExpectReferenceIds(tokenizer, "flags"); });
  }
}

TEST(Tokenizer, DecodesWhatItEncoded) {
  const Tokenizer tokenizer = Variant("gpt2");
  for (const std::string& text : TextReference()["texts"].get<Names>()) {
    EXPECT_EQ(Must(tokenizer.Decode(Must(tokenizer.EncodeTemplate(text)))),
              text);
  }
}

TEST(Tokenizer, DecodesBrokenCharactersAndRefusesForeignIds) {
  const Tokenizer bytes = Tokenizer::Bytes();
  const Ids ids = {0xF0, 0x9F, 0x98, 'a', 0xED, 0xA0, 0xE2};
  EXPECT_EQ(Must(bytes.Decode(ids)), "\uFFFDa\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(Must(bytes.DecodeBytes(ids)), std::string(ids.begin(), ids.end()));
  EXPECT_THAT(ErrorOf(bytes.Decode(Ids{256})), HasSubstr("id 256"));
  EXPECT_THAT(ErrorOf(bytes.Decode(Ids{-1})), HasSubstr("id -1"));
}

TEST(Tokenizer, AppendedTokensStayTextForUsers) {
  const Tokenizer bytes = Tokenizer::Bytes();
  const Tokenizer longer = Must(bytes.WithSpecialTokens(Names{"<a>", "<b>"}));
  EXPECT_EQ(bytes.size(), 256);
  for (const Tokenizer& tokenizer :
       {longer, Must(Tokenizer::FromJson(longer.ToJson()))}) {
    EXPECT_EQ(tokenizer.size(), 258);
    EXPECT_EQ(Must(tokenizer.IdOf("<b>")), 257);
    EXPECT_THAT(Must(tokenizer.Encode("<a>é")),
                ElementsAre('<', 'a', '>', 0xC3, 0xA9));
    EXPECT_THAT(Must(tokenizer.EncodeTemplate("<a>x<b>")),
                ElementsAre(256, 'x', 257));
  }
  EXPECT_THAT(ErrorOf(longer.IdOf("<c>")), HasSubstr("no added token \"<c>\""));
  EXPECT_THAT(ErrorOf(bytes.WithSpecialTokens(Names{"a"})),
              HasSubstr("ordinary token"));
  for (const std::string& bad : Names{"", "<\xFF>", std::string(257, 'x')}) {
    EXPECT_THAT(ErrorOf(bytes.WithSpecialTokens(Names{bad})),
                HasSubstr("1 to 256 bytes of UTF-8"));
  }
}

TEST(Tokenizer, AppendingAKnownTokenKeepsItsIdAndMakesItSpecial) {
  const Tokenizer before = Variant("qwen");
  const int64_t id = Must(before.IdOf("<tool_call>"));
  const Tokenizer after = Must(before.WithSpecialTokens(Names{"<tool_call>"}));
  EXPECT_EQ(after.size(), before.size());
  EXPECT_THAT(Must(before.Encode("<tool_call>")), ElementsAre(id));
  EXPECT_THAT(Must(after.Encode("<tool_call>")), Not(Contains(id)));
  EXPECT_THAT(Must(after.EncodeTemplate("<tool_call>")), ElementsAre(id));
}

TEST(Tokenizer, DecodesSpaceMarksAndFallbackBytes) {
  const std::string text = "pick the \U0001FAE0 block";
  for (const char* name : {"gemma", "llama2", "metaspace", "siglip"}) {
    SCOPED_TRACE(name);
    const Tokenizer tokenizer = Variant(name);
    const Ids ids = Must(tokenizer.Encode(text));
    EXPECT_EQ(Must(tokenizer.Decode(ids)), text);
    std::string joined;
    for (const int64_t id : ids) joined += Must(tokenizer.TokenBytes(id));
    EXPECT_EQ(joined, std::string_view(name) == "gemma" ? text : " " + text);
    EXPECT_THAT(ErrorOf(tokenizer.TokenBytes(-1)), HasSubstr("id -1"));
  }
}

TEST(Tokenizer, PiecesThatSpellSpecialTokensOrBytesStayText) {
  const Tokenizer tokenizer = Variant("siglip");
  const Ids ids = Must(tokenizer.Encode("a</s><unk><0x00>"));
  EXPECT_THAT(ids, Not(Contains(Must(tokenizer.IdOf("</s>")))));
  EXPECT_THAT(ids, Not(Contains(Must(tokenizer.IdOf("<unk>")))));
  EXPECT_EQ(Must(tokenizer.Decode(ids)), "a</s><unk><0x00>");
}

TEST(Tokenizer, NeitherMergesNorFallbackReachASpecialToken) {
  Json file = Json::parse(R"({
      "decoder": {"type": "Sequence", "decoders": []},
      "added_tokens": [{"id": 3, "content": "ab", "special": true},
                       {"id": 4, "content": "<0x63>", "special": true},
                       {"id": 5, "content": "d", "special": true}],
      "model": {"unk_token": "?", "byte_fallback": true, "merges": ["a b"],
                "vocab": {"?": 0, "a": 1, "b": 2, "ab": 3, "<0x63>": 4, "d": 5,
                          "<0x64>": 6}}})");
  for (const bool whole : {false, true}) {
    file["model"]["ignore_merges"] = whole;
    const Tokenizer tokenizer = Must(Tokenizer::FromJson(file.dump()));
    EXPECT_THAT(Must(tokenizer.Encode("ab")), ElementsAre(1, 2));
    EXPECT_THAT(Must(tokenizer.Encode("cd")), ElementsAre(0, 6));
    EXPECT_THAT(Must(tokenizer.EncodeTemplate("abd")), ElementsAre(3, 5));
  }
}

TEST(Tokenizer, NeitherCutsNorPads) {
  const Tokenizer tokenizer = Must(Patched("gemma", R"({
      "truncation": {"max_length": 2}, "padding": {"strategy": {"Fixed": 64}}})"));
  ExpectReferenceIds(tokenizer, "gemma");
  EXPECT_EQ(tokenizer.ToJson(), Variant("gemma").ToJson());
}

TEST(Tokenizer, RefusesToGrowATextWithoutBound) {
  Json file = VariantFile("gemma");
  file["normalizer"] = {{"type", "Sequence"}};
  file["normalizer"]["normalizers"] = Json(16, Json::parse(R"({
      "type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"})"));
  EXPECT_THAT(ErrorOf(Must(Tokenizer::FromJson(file.dump())).Encode("a")),
              HasSubstr("more than 16 times"));
}

TEST(Tokenizer, NamesTheFaultOfAFileOverCharacters) {
  const std::vector<Names> cases = {
      {"gemma", R"({"model": {"unk_token": "?!?"}})", "unk_token: "},
      {"gemma", R"({"model": {"end_of_word_suffix": "x"}})", "word_suffix: "},
      {"gemma", R"({"model": {"type": "WordPiece"}})", "\"WordPiece\""},
      {"gemma", R"({"normalizer": {"content": "12345"}})", "at most 4 bytes"},
      {"gemma", R"({"decoder": {"decoders": [{"type": "Strip"}]}})",
       "in that order"},
      {"gemma",
       R"({"post_processor": {"special_tokens": {"<s>": {"ids": [9999]}}}})",
       "post_processor: expected ids"},
      {"metaspace", R"({"normalizer": {"content": ""}})", "\"first\""},
      {"siglip", R"({"pre_tokenizer": {"replacement": ""}})", "one character"},
      {"t5", R"({"model": {"unk_id": 9999}})", "unk_id: "},
      {"t5", R"({"model": {"vocab": [["a"]]}})", "vocab.0: "},
      {"t5", R"({"model": {"vocab": [["a", 0], ["a", 0]]}})", "listed twice"},
      {"t5", R"({"normalizer": {"precompiled_charsmap": "BAAAAA=="}})",
       "is damaged"}};
  for (const Names& row : cases) {
    EXPECT_THAT(ErrorOf(Patched(row[0], row[1])), HasSubstr(row[2]));
  }
}

TEST(Tokenizer, RefusesInvalidAndOverlongText) {
  const Tokenizer tokenizer = Variant("qwen");
  for (const char* text :
       {"ab\xFF", "ab\xC3", "ab\xED\xA0\x80", "ab\xC0\x80"}) {
    EXPECT_THAT(ErrorOf(tokenizer.Encode(text)),
                HasSubstr("not UTF-8 at byte 2"));
  }
  EXPECT_THAT(
      ErrorOf(tokenizer.Encode(std::string(Tokenizer::kMaxTextBytes + 1, 'a'))),
      HasSubstr("longer than 1048576 bytes"));
}

// In quadratic time, each of these would outlast the test's time limit.
TEST(Tokenizer, EncodesTheLongestWords) {
  const Tokenizer tokenizer = Variant("qwen");
  for (const char* piece : {"the", " ", "\n ", "1", "<|im_", "\u0301\u0323"}) {
    const std::string text = Repeated(piece, Tokenizer::kMaxTextBytes);
    EXPECT_EQ(Must(tokenizer.Decode(Must(tokenizer.Encode(text)))).size(),
              text.size());
  }
}

TEST(Tokenizer, EncodesTheLongestWordsOverCharacters) {
  for (const char* name : {"llama2", "siglip"}) {
    const Tokenizer tokenizer = Variant(name);
    for (const char* piece : {"the", "\u0323", "\U0001F1EF"}) {
      const std::string text = Repeated(piece, Tokenizer::kMaxTextBytes);
      EXPECT_TRUE(Must(tokenizer.Decode(Must(tokenizer.Encode(text)))) == text);
    }
  }
}

TEST(Tokenizer, RefusesByNameWhatItLacks) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"version": "2.0"})", "version: \"2.0\""},
      {R"({"novelty": 1})", "\"novelty\""},
      {R"({"truncation": 5})", "truncation: "},
      {R"({"padding": true})", "padding: "},
      {R"({"normalizer": {"type": "NFKC"}})", "normalizer: \"NFKC\""},
      {R"({"normalizer": {"type": "Sequence",
                          "normalizers": [{"type": "Nmt"}]}})",
       "\"Nmt\""},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "\"Whitespace\""},
      {R"({"pre_tokenizer": null})", "decoder: \"ByteLevel\""},
      {R"({"pre_tokenizer": {"pretokenizers": [{"type": "ByteLevel"},
                                               {"type": "Digits"}]}})",
       "\"Digits\""},
      {R"({"post_processor": {"type": "TemplateProcessing",
           "single": [{"SpecialToken": {}}, {"Sequence": {"id": "A"}}]}})",
       "post_processor: single: "},
      {R"({"post_processor": {"type": "BertProcessing"}})", "BertProcessing"},
      {R"({"decoder": {"type": "WordPiece"}})", "decoder: \"WordPiece\""},
      {R"({"model": {"type": "Unigram"}})", "model: type: \"Unigram\""},
      {R"({"model": {"dropout": 0.1}})", "dropout: 0.1"},
      {R"({"model": {"unk_token": "a", "vocab": {"a": null, "?!?": 64}}})",
       "unk_token"},
      {R"({"model": {"byte_fallback": true}})", "byte_fallback"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"continuing_subword_prefix": "#"}})", "subword_prefix"}};
  for (const auto& [patch, name] : cases) {
    EXPECT_THAT(ErrorWith(patch),
                AllOf(HasSubstr(name), HasSubstr("is not supported")));
  }
}

TEST(Tokenizer, RefusesPatternsThatPcre2MayReadInAnotherWay) {
  for (const char* pattern : {R"(\h+)", R"(\w)", "^a", "a$", "(?m:.)",
                              "a{1,2}+", "[a[b]]", "[a&&b]", "(*UTF)a", "a*"}) {
    Json file = VariantFile("qwen");
    file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern;
    EXPECT_THAT(ErrorOf(Tokenizer::FromJson(file.dump())),
                AllOf(HasSubstr("pre_tokenizer: Split: pattern: "),
                      HasSubstr("not supported")))
        << pattern;
  }
}

TEST(Tokenizer, GivesUpOnAPatternThatBacktracksWithoutEnd) {
  Json file = VariantFile("qwen");
  file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = "(a|aa)+[bc]";
  const Tokenizer tokenizer = Must(Tokenizer::FromJson(file.dump()));
  EXPECT_THAT(ErrorOf(tokenizer.Encode(std::string(80, 'a'))),
              HasSubstr("pattern fails"));
}

TEST(Tokenizer, NamesTheFaultOfAnInconsistentFile) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"model": {"vocab": {"a": 99999}}})", "vocab: \"a\" needs an id"},
      {R"({"model": {"vocab": {"a": 0}}})", "needs an id of its own"},
      {R"({"model": {"merges": ["a b c"]}})", "merges.0: expected"},
      {R"({"model": {"merges": [["~", "Q"]]}})", "\"~Q\" is not in the vocab"},
      {R"({"added_tokens": [{"id": 5, "content": "<x>"}]})", "has the id 5"},
      {R"({"added_tokens": [{"id": 5}]})", "content: expected a string"}};
  for (const auto& [patch, fault] : cases) {
    EXPECT_THAT(ErrorWith(patch), HasSubstr(fault));
  }
  EXPECT_THAT(ErrorOf(Tokenizer::FromJson("{")), HasSubstr("not valid JSON"));
  EXPECT_THAT(
      ErrorOf(Tokenizer::FromJson(R"({"model":)" + std::string(200000, '[') +
                                  std::string(200000, ']') + "}")),
      HasSubstr("32 levels"));
}

}  // namespace
}  // namespace vla::test
