// Runs the tokenizers for tests/interop/test_text.py: one JSON request on
// standard input, and the answer on standard output.
#include <cstdlib>
#include <iostream>

#include "nlohmann/json.hpp"
#include "worker/text/fast_tokenizer.h"
#include "worker/text/tokenizer.h"

namespace vla {
namespace {

using Json = nlohmann::json;

template <typename T>
T OrExit(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::cerr << result.status() << "\n";
  std::exit(1);
}

Json RunText(const Json& request) {
  Tokenizer tokenizer =
      request.contains("tokenizer")
          ? OrExit(Tokenizer::FromJson(request["tokenizer"].get<std::string>()))
          : Tokenizer::Bytes();
  tokenizer = OrExit(tokenizer.WithSpecialTokens(
      request.value("append", std::vector<std::string>())));
  Json answer = {{"leading", tokenizer.leading_tokens()},
                 {"trailing", tokenizer.trailing_tokens()}};
  for (const auto& text : request.value("texts", std::vector<std::string>())) {
    answer["plain"].push_back(OrExit(tokenizer.Encode(text)));
    answer["template"].push_back(OrExit(tokenizer.EncodeTemplate(text)));
  }
  for (const Json& ids : request.value("ids", Json::array())) {
    answer["decoded"].push_back(
        OrExit(tokenizer.Decode(ids.get<std::vector<int64_t>>())));
  }
  if (request.contains("settings")) {
    answer["files"] = tokenizer.Files(request["settings"]);
  }
  return answer;
}

Json RunFast(const Json& request) {
  std::vector<ActionRows> chunks;
  for (const Json& values : request.at("chunks")) {
    chunks.push_back({request.at("width"), values});
  }
  const FastTokenizer fast = OrExit(
      request.contains("tokenizer")
          ? FastTokenizer::FromJson(request["tokenizer"].get<std::string>(),
                                    request.at("config").get<std::string>())
          : FastTokenizer::Fit(chunks));
  Json answer = {{"files", fast.Files()}};
  for (const ActionRows& chunk : chunks) {
    const FastTokens tokens = OrExit(fast.Encode(chunk));
    const int64_t steps = std::ssize(chunk.values) / chunk.width;
    answer["ids"].push_back(tokens.ids);
    answer["clamped"].push_back(tokens.clamped);
    answer["decoded"].push_back(
        OrExit(fast.Decode(tokens.ids, steps, chunk.width)).values);
  }
  return answer;
}

}  // namespace
}  // namespace vla

int main() {
  const auto request = nlohmann::json::parse(std::cin);
  std::cout << (request.contains("chunks") ? vla::RunFast(request)
                                           : vla::RunText(request));
}
