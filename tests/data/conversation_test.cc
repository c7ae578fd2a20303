#include "tests/support/testing.h"
#include "worker/data/conversation_file.h"
#include "worker/draw/canvas.h"

namespace vla::test {
namespace {

class ConversationTest : public ::testing::Test {
 protected:
  ConversationTest() {
    Must(Canvas(4, 6, {1, 0, 0}).WritePng(dir_ / "red.png"));
  }

  absl::StatusOr<ConversationFile> Open(const std::string& lines) {
    return ConversationFile::Open(Write(dir_ / "chat.jsonl", lines),
                                  [](int64_t) { return true; });
  }

  // Each turn as its role's number and its parts.
  std::string Spell(const ConversationFile& file, size_t episode) {
    std::string text;
    for (const Turn& turn : Must(file.Read(episode, decoder_))) {
      absl::StrAppend(&text, "[", turn.role, "]");
      for (const Turn::Part& part : turn.parts) {
        const auto* picture = std::get_if<at::Tensor>(&part);
        text += picture
                    ? absl::StrCat("(", picture->size(1), "x", picture->size(0),
                                   " of ", (*picture)[0][0][0].item<int>(), ")")
                    : std::get<std::string>(part);
      }
    }
    return text;
  }

  TempDir dir_;
  Decoder decoder_;
};

TEST_F(ConversationTest, ReadsBothLayoutsAsWindowsSavesThem) {
  const ConversationFile file = Must(Open(
      "\xEF\xBB\xBF"
      R"({"messages": [{"role": "user", "content": [{"type": "image", "image": "red.png"},)"
      R"( {"type": "text", "text": "Colour?"}]}, {"role": "Assistant", "content": "Red."}]})"
      "\r\n\r\n"
      R"({"image": "red.png", "conversations": [{"from": "human", "value": "<image>Colour?"},)"
      R"( {"from": "gpt", "value": "Red."}]})"
      "\r\n"
      R"({"messages": [{"role": "system", "content": "<image>"}, {"role": "assistant", "content": "No."}]})"));
  ASSERT_EQ(file.episodes().size(), 3);
  EXPECT_EQ(file.episodes()[1].index, 2);
  EXPECT_EQ(Spell(file, 0), "[1](6x4 of 255)Colour?[2]Red.");
  EXPECT_EQ(Spell(file, 1), Spell(file, 0));
  EXPECT_EQ(Spell(file, 2), "[0]<image>[2]No.");
}

TEST_F(ConversationTest, NamesTheLineAndItsFault) {
  const std::string answer = R"({"role": "assistant", "content": "Yes."})";
  for (
      const auto& [line, fault] : std::map<std::string, std::string>{
          {R"({"messages": [)", "JSON"},
          {R"({"text": "Hello"})", "messages must be a list"},
          {R"({"messages": [3]})", "role must be"},
          {R"({"messages": [{"role": "user", "content": "?"}]})",
           "nothing to learn"},
          {R"({"images": ["red.png"], "messages": [)" + answer + "]}",
           "lists 1 picture but places 0"},
          {R"({"image": "gone.png", "messages": [{"role": "assistant", "content": "<image>"}]})",
           "gone.png"}}) {
    EXPECT_THAT(
        ErrorOf(Open(absl::StrCat(R"({"messages": [)", answer, "]}\n", line))),
        AllOf(HasSubstr("chat.jsonl:2"), HasSubstr(fault)));
  }
}

}  // namespace
}  // namespace vla::test
