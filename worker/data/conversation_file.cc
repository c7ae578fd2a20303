#include "worker/data/conversation_file.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/data/resize.h"

namespace vla {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kMaxLineBytes = 16 << 20;
constexpr int kMaxPictures = 256;

// The first of those keys that is there and not null; or null.
const Json& Member(const Json& object,
                   std::initializer_list<const char*> keys) {
  static const Json* const none = new Json();
  for (const char* key : keys) {
    const auto found = object.find(key);
    if (found != object.end() && !found->is_null()) return *found;
  }
  return *none;
}

absl::StatusOr<Turn::Role> ReadRole(const Json& message) {
  const Json& given = Member(message, {"role", "from"});
  const std::string role =
      absl::AsciiStrToLower(given.is_string() ? given.get<std::string>() : "");
  if (role == "system") return Turn::Role::kSystem;
  if (role == "user" || role == "human") return Turn::Role::kUser;
  if (role == "assistant" || role == "gpt") return Turn::Role::kAssistant;
  return absl::InvalidArgumentError(
      "a message's role must be system, user or assistant, not " +
      Quoted(role));
}

// Reads one line. `load` gives the picture of a path.
class LineReader {
 public:
  using Load = absl::FunctionRef<absl::StatusOr<at::Tensor>(const fs::path&)>;

  LineReader(fs::path folder, Load load)
      : folder_(std::move(folder)), load_(load) {}

  absl::StatusOr<Conversation> Read(std::string_view line) && {
    VLA_ASSIGN_OR_RETURN(const Json entry, ParseJsonObject(line));
    const Json& pictures = Member(entry, {"images", "image"});
    listed_.assign(pictures.begin(), pictures.end());
    const Json& messages = Member(entry, {"messages", "conversations"});
    if (!messages.is_array())
      return absl::InvalidArgumentError("the key messages must be a list");
    for (const Json& message : messages) {
      VLA_ASSIGN_OR_RETURN(const Turn::Role role, ReadRole(message));
      turns_.push_back({role, {}});
      VLA_RETURN_IF_ERROR(AddContent(Member(message, {"content", "value"})));
    }
    if (next_listed_ < listed_.size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it lists ", Counted(std::ssize(listed_), "picture"), " but places ",
          next_listed_, "; write <image> in the text where each belongs"));
    }
    if (std::ranges::count(turns_, Turn::Role::kAssistant, &Turn::role) == 0) {
      return absl::InvalidArgumentError(
          "it has no message of the assistant, so nothing to learn");
    }
    return std::move(turns_);
  }

 private:
  absl::Status AddContent(const Json& content) {
    if (content.is_string()) return AddText(content.get<std::string>());
    if (!content.is_array()) {
      return absl::InvalidArgumentError(
          "a message's content must be a text or a list of parts");
    }
    for (const Json& part : content) {
      const Json& type = Member(part, {"type"});
      const Json& text = Member(part, {"text"});
      if (type == "image") {
        VLA_RETURN_IF_ERROR(AddPicture(Member(part, {"image", "path", "url"})));
      } else if (type == "text" && text.is_string()) {
        turns_.back().parts.emplace_back(text.get<std::string>());
      } else {
        return absl::InvalidArgumentError(
            R"(a part must be {"type": "text", "text": TEXT} or {"type": "image", "image": FILE})");
      }
    }
    return absl::OkStatus();
  }

  // In a line that lists no pictures, "<image>" is only text.
  absl::Status AddText(const std::string& text) {
    std::vector<std::string> pieces = {text};
    if (!listed_.empty()) pieces = absl::StrSplit(text, "<image>");
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (i > 0) VLA_RETURN_IF_ERROR(AddPicture({}));
      if (!pieces[i].empty()) turns_.back().parts.emplace_back(pieces[i]);
    }
    return absl::OkStatus();
  }

  // Null stands for the next that the line lists.
  absl::Status AddPicture(Json name) {
    if (name.is_null() && next_listed_ < listed_.size())
      name = listed_[next_listed_++];
    if (!name.is_string() || ++pictures_ > kMaxPictures) {
      return absl::InvalidArgumentError(absl::StrCat(
          "each picture that it places needs a file's name, in its "
          "part or in the list `images`, and there may be ",
          kMaxPictures));
    }
    const auto text = name.get<std::string>();
    VLA_ASSIGN_OR_RETURN(at::Tensor picture,
                         load_(folder_ / absl::StripPrefix(text, "file://")));
    turns_.back().parts.emplace_back(std::move(picture));
    return absl::OkStatus();
  }

  fs::path folder_;
  Load load_;
  std::vector<Json> listed_;
  size_t next_listed_ = 0;
  int pictures_ = 0;
  Conversation turns_;
};

}  // namespace

absl::StatusOr<ConversationFile> ConversationFile::Open(
    const fs::path& path, const std::function<bool(int64_t)>& wanted) {
  VLA_ASSIGN_OR_RETURN(FileReader opened, FileReader::Open(path));
  ConversationFile file(std::move(opened));
  const int64_t size = file.file_.size();
  std::string block;
  for (int64_t offset = 0, line = 0; offset < size;) {
    block.resize(std::min(kMaxLineBytes, size - offset));
    VLA_RETURN_IF_ERROR(file.file_.Read(offset, block));
    if (offset + std::ssize(block) < size) {
      const size_t end = block.rfind('\n');
      if (end == std::string::npos) {
        return absl::InvalidArgumentError(
            file.Where(line) +
            ": the line has over 16 MiB; keep pictures in files");
      }
      block.resize(end);
    }
    for (const std::string_view text : absl::StrSplit(block, '\n')) {
      if (!absl::StripAsciiWhitespace(text).empty() && wanted(line)) {
        VLA_RETURN_IF_ERROR(
            WithContext(file.Add(line, offset, text), file.Where(line)));
      }
      offset += std::ssize(text) + 1;
      ++line;
    }
  }
  if (!file.episodes_.empty()) return file;
  return absl::FailedPreconditionError(path.string() + " has no conversation");
}

absl::Status ConversationFile::Add(int64_t line, int64_t offset,
                                   std::string_view text) {
  sum_ = absl::ExtendCrc32c(sum_, text);
  const auto measure = [&](const fs::path& path) -> absl::StatusOr<at::Tensor> {
    VLA_ASSIGN_OR_RETURN(const FileReader picture, FileReader::Open(path));
    sum_ = absl::ExtendCrc32c(sum_, absl::StrCat(picture.size()));
    return at::Tensor();
  };
  VLA_RETURN_IF_ERROR(
      LineReader(file_.path().parent_path(), measure).Read(text).status());
  episodes_.push_back({line, std::ssize(episodes_), 1});
  places_.emplace_back(offset, std::ssize(text));
  return absl::OkStatus();
}

absl::StatusOr<Conversation> ConversationFile::Read(size_t episode,
                                                    Decoder& decoder) const {
  std::string text(places_[episode].second, '\0');
  VLA_RETURN_IF_ERROR(file_.Read(places_[episode].first, text));
  const auto decode = [&](const fs::path& path) -> absl::StatusOr<at::Tensor> {
    VLA_ASSIGN_OR_RETURN(const std::string bytes,
                         ReadFile(path, kMaxPictureBytes));
    VLA_ASSIGN_OR_RETURN(
        const ImageView image,
        WithContext(decoder.DecodePicture(bytes), path.string()));
    at::Tensor picture = at::empty({image.height, image.width, 3}, at::kByte);
    ResizeInto(image, picture);
    return picture;
  };
  return WithContext(LineReader(file_.path().parent_path(), decode).Read(text),
                     Where(episodes_[episode].index));
}

std::string ConversationFile::Where(int64_t line) const {
  return absl::StrCat(file_.path().string(), ":", line + 1);
}

}  // namespace vla
