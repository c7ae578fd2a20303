#include "worker/agent/log_splitter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace vla {

std::vector<std::string> LogSplitter::Add(std::string_view bytes,
                                          absl::Time now) {
  const double elapsed =
      absl::ToDoubleSeconds(now - std::exchange(last_time_, now));
  allowance_ = std::min(kBurstLines,
                        allowance_ + std::max(elapsed, 0.0) * kLinesPerSecond);
  std::vector<std::string> lines;
  for (const char byte : bytes) {
    const bool ends_line = byte == '\n' || byte == '\r';
    if (!ends_line) line_ += byte == '\t' ? ' ' : byte;
    if (ends_line || line_.size() == kMaxLineBytes) EndLine(lines);
  }
  return lines;
}

std::vector<std::string> LogSplitter::Finish(absl::Time now) {
  std::vector<std::string> lines = Add("\n", now);
  allowance_ = kBurstLines;
  Release(lines);
  return lines;
}

void LogSplitter::EndLine(std::vector<std::string>& lines) {
  if (line_.empty()) return;
  waiting_.push_back(std::exchange(line_, ""));
  Release(lines);
  if (waiting_.size() <= kWaitingLines) return;
  waiting_.pop_front();
  ++dropped_;
}

void LogSplitter::Release(std::vector<std::string>& lines) {
  for (; !waiting_.empty() && allowance_ >= 1; waiting_.pop_front()) {
    --allowance_;
    if (dropped_ > 0) {
      lines.push_back(
          absl::StrCat("[dropped ", Counted(std::exchange(dropped_, 0), "line"),
                       " over the limit of ", kLinesPerSecond, " a second]"));
    }
    lines.push_back(Printable(waiting_.front()));
  }
}

}  // namespace vla
