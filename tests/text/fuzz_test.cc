// Damaged files get an error or a working tokenizer. VLA_FUZZ_ROUNDS runs more.
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "common/base/random.h"
#include "tests/support/testing.h"
#include "tests/text/reference.h"
#include "worker/text/fast_tokenizer.h"
#include "worker/text/tokenizer.h"

namespace vla::test {
namespace {

int Rounds() {
  const char* rounds = std::getenv("VLA_FUZZ_ROUNDS");
  return rounds == nullptr ? 600 : std::stoi(rounds);
}

class Mutator {
 public:
  explicit Mutator(int seed) : random_(seed) {}

  size_t Below(size_t size) { return random_.Next() % size; }

  // Most changes keep the JSON valid, so that they get past its parser.
  std::string Damage(Json file) {
    if (Below(8) == 0) return DamageBytes(file.dump());
    for (size_t i = Below(2); i < 2; ++i) {
      Json& place = Descend(file);
      if (place.is_string() && Below(4) > 0) {
        place = DamageBytes(place);
      } else if (place.is_boolean() && Below(4) > 0) {
        place = !place.get<bool>();
      } else if (place.is_structured() && !place.empty() && Below(2) == 0) {
        place.erase(Child(place));
      } else {
        place = Json(Below(2) == 0 ? Descend(file) : *Child(odd_values_));
      }
    }
    return file.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  std::string DamageBytes(std::string text) {
    constexpr std::string_view kSyntax = R"(\[]{}()?*+|^.,"ps1 )";
    const size_t at = Below(text.size() + 1);
    if (Below(8) == 0) return text.substr(0, at);
    const char byte = Below(4) == 0 ? static_cast<char>(Below(256))
                                    : kSyntax[Below(kSyntax.size())];
    return text.replace(at, Below(3), Below(2), byte);
  }

 private:
  Json::iterator Child(Json& json) {
    return std::next(json.begin(), static_cast<int64_t>(Below(json.size())));
  }

  Json& Descend(Json& json) {
    if (!json.is_structured() || json.empty()) return json;
    Json& child = *Child(json);
    return Below(6) == 0 ? child : Descend(child);
  }

  RandomStream random_;
  Json odd_values_ = Json::parse(R"([null, true, 0, -1, 0.5, 1e300, 4294967296,
      18446744073709551615, "", " ", "\u0000", "Sequence", [], [[]], {}])");
};

TEST(TextFuzz, TokenizerFiles) {
  std::vector<Json> files;
  for (const auto& [name, variant] : TextReference()["variants"].items()) {
    files.push_back(VariantFile(name));
  }
  const std::vector<std::string> texts = TextReference()["texts"];
  int accepted = 0;
  for (int seed = 0; seed < Rounds(); ++seed) {
    SCOPED_TRACE(seed);
    Mutator mutator(seed);
    const auto tokenizer =
        Tokenizer::FromJson(mutator.Damage(files[seed % files.size()]));
    if (!tokenizer.ok()) continue;
    ++accepted;
    const Tokenizer again = Must(Tokenizer::FromJson(tokenizer->ToJson()));
    for (int i = 0; i < 8; ++i) {
      const std::string text =
          mutator.DamageBytes(texts[mutator.Below(texts.size())]);
      const auto ids = tokenizer->EncodeTemplate(text);
      ASSERT_EQ(again.EncodeTemplate(text), ids);
      if (ids.ok()) Must(tokenizer->Decode(*ids));
    }
    Must(tokenizer->Decode(tokenizer->leading_tokens()));
    Must(tokenizer->Decode(tokenizer->trailing_tokens()));
  }
  EXPECT_GT(accepted, Rounds() / 20);
  EXPECT_LT(accepted, Rounds());
}

TEST(TextFuzz, CharacterMaps) {
  Json file = VariantFile("t5");
  Json& base64 = file["normalizer"]["precompiled_charsmap"];
  std::string intact;
  ASSERT_TRUE(absl::Base64Unescape(base64.get<std::string>(), &intact));
  const std::vector<std::string> texts = TextReference()["texts"];
  int encoded = 0;
  int refused = 0;
  for (int seed = 0; seed < Rounds() / 4; ++seed) {
    SCOPED_TRACE(seed);
    Mutator mutator(seed);
    std::string bytes = intact;
    for (size_t i = mutator.Below(200); i < 200; ++i) {
      bytes[mutator.Below(bytes.size())] =
          static_cast<char>(mutator.Below(256));
    }
    if (mutator.Below(4) == 0) bytes.resize(mutator.Below(bytes.size()));
    base64 = absl::Base64Escape(bytes);
    const auto tokenizer = Tokenizer::FromJson(file.dump());
    if (!tokenizer.ok()) continue;
    for (const std::string& text : texts) {
      ++(tokenizer->Encode(text).ok() ? encoded : refused);
    }
  }
  EXPECT_GT(encoded, 0);
  EXPECT_GT(refused, 0);
}

TEST(TextFuzz, FastSettingsAndTokens) {
  const Json& reference = TextReference()["fast"];
  const std::string bpe = reference["tokenizer"].dump();
  const ActionRows chunk = {reference["width"], reference["chunks"][0]};
  int decoded = 0;
  for (int seed = 0; seed < Rounds(); ++seed) {
    SCOPED_TRACE(seed);
    Mutator mutator(seed);
    const auto fast =
        FastTokenizer::FromJson(bpe, mutator.Damage(reference["config"]));
    if (!fast.ok()) continue;
    auto tokens = fast->Encode(chunk);
    if (!tokens.ok()) continue;
    tokens->ids[mutator.Below(tokens->ids.size())] =
        static_cast<int64_t>(mutator.Below(400)) - 1;
    const auto rows =
        fast->Decode(tokens->ids, reference["steps"], chunk.width);
    if (!rows.ok()) continue;
    ++decoded;
    EXPECT_EQ(rows->values.size(), chunk.values.size());
  }
  EXPECT_GT(decoded, 0);
}

}  // namespace
}  // namespace vla::test
