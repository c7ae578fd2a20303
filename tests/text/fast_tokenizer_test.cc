#include "worker/text/fast_tokenizer.h"

#include <algorithm>
#include <cmath>

#include "tests/support/testing.h"
#include "tests/text/reference.h"

namespace vla::test {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;
using Ids = std::vector<int64_t>;

const Json& Reference() { return TextReference()["fast"]; }

FastTokenizer Recorded() {
  return Must(FastTokenizer::FromJson(Reference()["tokenizer"].dump(),
                                      Reference()["config"].dump()));
}

std::vector<ActionRows> Chunks() {
  std::vector<ActionRows> chunks;
  for (const Json& values : Reference()["chunks"]) {
    chunks.push_back({Reference()["width"], values});
  }
  return chunks;
}

// Its ids are the coefficients plus 5, and one step is its own transform.
FastTokenizer Plain() {
  return Must(FastTokenizer::FromJson(
      Tokenizer::Bytes().ToJson(),
      R"({"scale": 2, "min_token": -5, "vocab_size": 256})"));
}

TEST(FastTokenizer, AgreesWithScipyAndTheTokenizersPackage) {
  const FastTokenizer fast = Recorded();
  const std::vector<ActionRows> chunks = Chunks();
  ASSERT_THAT(chunks, Not(IsEmpty()));
  for (size_t i = 0; i < chunks.size(); ++i) {
    const FastTokens tokens = Must(fast.Encode(chunks[i]));
    EXPECT_EQ(Json(tokens.ids), Reference()["ids"][i]);
    EXPECT_EQ(tokens.clamped, 0);
    EXPECT_THAT(
        Must(fast.Decode(tokens.ids, Reference()["steps"], chunks[i].width))
            .values,
        Pointwise(FloatNear(1e-5),
                  Reference()["decoded"][i].get<std::vector<float>>()));
  }
}

TEST(FastTokenizer, FitsTheMergesOfTheTokenizersPackageInAnyOrder) {
  std::vector<ActionRows> chunks = Chunks();
  const FastFitOptions options = {.vocab_size =
                                      Reference()["config"]["vocab_size"]};
  auto files = Must(FastTokenizer::Fit(chunks, options)).Files();
  EXPECT_EQ(Json::parse(files["tokenizer.json"])["model"]["merges"],
            Reference()["tokenizer"]["model"]["merges"]);
  EXPECT_EQ(files["processor_config.json"],
            Recorded().Files()["processor_config.json"]);
  std::ranges::reverse(chunks);
  EXPECT_EQ(Must(FastTokenizer::Fit(chunks, options)).Files(), files);
  EXPECT_EQ(Must(FastTokenizer::FromJson(files["tokenizer.json"],
                                         files["processor_config.json"]))
                .Files(),
            files);
}

TEST(FastTokenizer, RoundsHalvesToEvenAndCountsWhatItClamps) {
  const FastTokens tokens =
      Must(Plain().Encode({6, {0.25, 0.75, -0.25, -2.5, -3, -40}}));
  EXPECT_THAT(tokens.ids, ElementsAre(5, 7, 5, 0, 0, 0));
  EXPECT_EQ(tokens.clamped, 2);
}

TEST(FastTokenizer, AFittedOneSpellsLargerValuesThanItSaw) {
  const std::vector<ActionRows> chunks = {{1, {0}}};
  const FastTokenizer fast = Must(FastTokenizer::Fit(chunks));
  EXPECT_THAT(Must(fast.Decode(Must(fast.Encode({1, {300}})).ids, 1, 1)).values,
              ElementsAre(300));
}

TEST(FastTokenizer, RefusesTokensThatAreNotOneChunk) {
  const FastTokenizer fast = Plain();
  EXPECT_THAT(ErrorOf(fast.Decode(Ids{5, 5, 5}, 2, 2)),
              HasSubstr("3 coefficients, but 2 steps of 2 values need 4"));
  EXPECT_THAT(ErrorOf(fast.Decode(Ids{5, 5}, 1, 1)), HasSubstr("need 1"));
  EXPECT_THAT(ErrorOf(fast.Decode({}, 1, 1)), HasSubstr("0 coefficients"));
  EXPECT_THAT(ErrorOf(fast.Decode(Ids{0xC3}, 1, 1)), HasSubstr("only part"));
  EXPECT_THAT(ErrorOf(fast.Decode(Ids{256}, 1, 1)), HasSubstr("id 256"));
  EXPECT_THAT(ErrorOf(fast.Decode({}, 0, 1)), HasSubstr("not 0 of 1"));
}

TEST(FastTokenizer, RefusesActionsThatItCannotSpell) {
  for (const float value : {NAN, INFINITY, 1e9F}) {
    EXPECT_THAT(ErrorOf(Plain().Encode({1, {0, value}})), HasSubstr("finite"));
  }
  EXPECT_THAT(ErrorOf(Plain().Encode({2, {0}})), HasSubstr("rows of 2"));
  EXPECT_THAT(ErrorOf(Plain().Encode({2, {}})), HasSubstr("not 0 of 2"));

  Json file = Json::parse(Tokenizer::Bytes().ToJson());
  file["model"]["vocab"] = {{"A", 0}};
  const FastTokenizer narrow = Must(FastTokenizer::FromJson(
      file.dump(), R"({"scale": 1, "min_token": 0, "vocab_size": 1})"));
  EXPECT_THAT(Must(narrow.Encode({1, {'A'}})).ids, ElementsAre(0));
  EXPECT_THAT(ErrorOf(narrow.Encode({1, {'B'}})), HasSubstr("cannot spell"));
}

TEST(FastTokenizer, NamesABadSetting) {
  for (const char* key : {"scale", "min_token", "vocab_size"}) {
    Json config = Reference()["config"];
    config[key] = -1000000;
    EXPECT_THAT(ErrorOf(FastTokenizer::FromJson(Reference()["tokenizer"].dump(),
                                                config.dump())),
                HasSubstr(absl::StrCat("processor_config.json: ", key)));
  }
  EXPECT_THAT(ErrorOf(FastTokenizer::Fit({})), HasSubstr("no actions"));
  EXPECT_THAT(ErrorOf(FastTokenizer::Fit(Chunks(), {.vocab_size = 255})),
              HasSubstr("vocab_size"));
}

}  // namespace
}  // namespace vla::test
