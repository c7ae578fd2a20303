#ifndef VLA_CLI_LISTING_H_
#define VLA_CLI_LISTING_H_

#include <iostream>
#include <string>
#include <utility>

#include "cli/json.h"
#include "cli/table.h"

namespace vla {

// A list of messages, printed as a table or, with --json, as JSON.
class Listing {
 public:
  // `if_empty` stands in for a table that has no rows.
  Listing(bool json, Table::Row header, std::string if_empty)
      : json_(json),
        header_(std::move(header)),
        if_empty_(std::move(if_empty)) {}

  bool empty() const { return count_ == 0; }

  template <typename Message>
  void Add(const Message& message, Table::Row row) {
    constexpr int kRowsPerFlush = 2000;
    if (json_) {
      list_.Add(AsJson(message));
    } else {
      if (empty()) table_.Add(header_);
      table_.Add(std::move(row));
    }
    if (++count_ % kRowsPerFlush == 0) table_.Flush();
  }

  void Close() {
    table_.Flush();
    if (json_) {
      list_.Close();
    } else if (empty()) {
      std::cout << if_empty_ << '\n';
    }
  }

 private:
  bool json_;
  Table::Row header_;
  std::string if_empty_;
  Table table_;
  JsonList list_;
  int64_t count_ = 0;
};

}  // namespace vla

#endif  // VLA_CLI_LISTING_H_
