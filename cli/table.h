#ifndef VLA_CLI_TABLE_H_
#define VLA_CLI_TABLE_H_

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vla {

// Aligned columns on standard output. Cells are made printable.
class Table {
 public:
  using Row = std::vector<std::string>;

  void Add(Row row);
  // Prints the rows so far. Columns of later rows are at least as wide.
  void Flush();
  // Returns them instead.
  std::string TakeText();

 private:
  std::vector<Row> rows_;
  std::vector<size_t> widths_;
};

// Local time, as "2026-03-01 14:05:09".
std::string FormatTime(int64_t time_ms);

// Nothing unless `out` is a terminal that knows its width.
std::optional<size_t> TerminalColumns(std::FILE* out);

// In characters, not bytes.
size_t TextWidth(std::string_view text);

}  // namespace vla

#endif  // VLA_CLI_TABLE_H_
