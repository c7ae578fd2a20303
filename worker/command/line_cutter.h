#ifndef VLA_WORKER_COMMAND_LINE_CUTTER_H_
#define VLA_WORKER_COMMAND_LINE_CUTTER_H_

#include <string>
#include <string_view>
#include <vector>

namespace vla {

// Cuts what a trainer writes into lines, without a terminal's colours.
class LineCutter {
 public:
  // The rest of a longer line is dropped.
  static constexpr size_t kMaxLineBytes = 64 << 10;

  struct Line {
    std::string text;
    // A terminal would draw the next over it, as with a progress bar.
    bool passing = false;
  };

  // The lines that `bytes` complete. None is empty.
  std::vector<Line> Add(std::string_view bytes);

 private:
  std::string text_;
  bool after_return_ = false;
};

}  // namespace vla

#endif  // VLA_WORKER_COMMAND_LINE_CUTTER_H_
