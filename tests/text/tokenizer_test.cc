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
  for (size_t i = 0; i < texts.size(); ++i) {
    SCOPED_TRACE(name + ": " + texts[i]);
    const Json& plain = variant["plain"][i];
    const Json& marked = variant["template"][i];
    EXPECT_EQ(Json(Must(tokenizer.Encode(texts[i]))), plain);
    EXPECT_EQ(Json(Must(tokenizer.EncodeTemplate(texts[i]))),
              marked.is_null() ? plain : marked);
  }
}

// The error for the Qwen-style file with a JSON merge patch.
std::string ErrorWith(std::string_view patch) {
  Json file = VariantFile("qwen");
  file.merge_patch(Json::parse(patch));
  return ErrorOf(Tokenizer::FromJson(file.dump()));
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

TEST(Tokenizer, RefusesByNameWhatItLacks) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"version": "2.0"})", "version: \"2.0\""},
      {R"({"novelty": 1})", "\"novelty\""},
      {R"({"truncation": {"max_length": 5}})", "truncation: "},
      {R"({"padding": {"pad_id": 0}})", "padding: "},
      {R"({"normalizer": {"type": "NFKC"}})", "normalizer: \"NFKC\""},
      {R"({"normalizer": {"type": "Sequence",
                          "normalizers": [{"type": "Strip"}]}})",
       "\"Strip\""},
      {R"({"pre_tokenizer": {"type": "Metaspace"}})", "\"Metaspace\""},
      {R"({"pre_tokenizer": null})", "without ByteLevel"},
      {R"({"pre_tokenizer": {"pretokenizers": [{"type": "ByteLevel"},
                                               {"type": "Digits"}]}})",
       "\"Digits\""},
      {R"({"post_processor": {"type": "TemplateProcessing",
           "single": [{"SpecialToken": {}}, {"Sequence": {"id": "A"}}]}})",
       "post_processor: \"TemplateProcessing\""},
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
