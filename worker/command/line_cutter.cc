#include "worker/command/line_cutter.h"

#include <utility>

#include "re2/re2.h"

namespace vla {

std::vector<LineCutter::Line> LineCutter::Add(std::string_view bytes) {
  static const LazyRE2 escape = {R"(\x1b\[[0-?]*[ -/]*[@-~])"};
  std::vector<Line> lines;
  for (const char byte : bytes) {
    if (byte == '\n' || (after_return_ && byte != '\r')) {
      RE2::GlobalReplace(&text_, *escape, "");
      if (!text_.empty())
        lines.push_back({std::exchange(text_, ""), /*passing=*/byte != '\n'});
    }
    after_return_ = byte == '\r';
    if (byte != '\n' && byte != '\r' && text_.size() < kMaxLineBytes)
      text_ += byte;
  }
  return lines;
}

}  // namespace vla
