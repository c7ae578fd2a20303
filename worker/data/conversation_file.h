#ifndef VLA_WORKER_DATA_CONVERSATION_FILE_H_
#define VLA_WORKER_DATA_CONVERSATION_FILE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "worker/data/conversation_set.h"

namespace vla {

// A JSON Lines file with a conversation on each line, as transformers' chat
// templates or LLaVA write them. Its pictures are files beside it. Only the
// lines' places stay in memory. Thread-safe.
class ConversationFile final : public ConversationSet {
 public:
  // Checks each wanted line, and that its pictures exist. Errors name the line.
  static absl::StatusOr<ConversationFile> Open(
      const fs::path& path, const std::function<bool(int64_t)>& wanted);

  // One row each, and numbered by their lines, from 0.
  const std::vector<Episode>& episodes() const override { return episodes_; }
  // Of the lines, and the sizes of their pictures.
  uint32_t fingerprint() const override { return static_cast<uint32_t>(sum_); }

  absl::StatusOr<Conversation> Read(size_t episode,
                                    Decoder& decoder) const override;

 private:
  explicit ConversationFile(FileReader file) : file_(std::move(file)) {}
  absl::Status Add(int64_t line, int64_t offset, std::string_view text);
  std::string Where(int64_t line) const;

  FileReader file_;
  std::vector<Episode> episodes_;
  // Offset and size.
  std::vector<std::pair<int64_t, int64_t>> places_;
  absl::crc32c_t sum_{0};
};

}  // namespace vla

#endif  // VLA_WORKER_DATA_CONVERSATION_FILE_H_
