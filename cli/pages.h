// Reading a job's history, which comes a page at a time.
#ifndef VLA_CLI_PAGES_H_
#define VLA_CLI_PAGES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "cli/client.h"

namespace vla {

// Visits every entry after `request.after()`, and moves that along.
template <typename Page, typename Entry, typename Visit>
absl::Status ForEach(
    Client& client, Client::Method<v1::HistoryRequest, Page> method,
    const google::protobuf::RepeatedPtrField<Entry>& (Page::*entries)() const,
    int64_t (Entry::*key)() const, v1::HistoryRequest& request, Visit visit) {
  while (true) {
    VLA_ASSIGN_OR_RETURN(const Page page, client.Call(method, request));
    if ((page.*entries)().empty()) return absl::OkStatus();
    for (const Entry& entry : (page.*entries)()) {
      visit(entry);
      request.set_after((entry.*key)());
    }
  }
}

inline v1::HistoryRequest RequestFor(const std::string& job,
                                     std::optional<int64_t> after = {}) {
  v1::HistoryRequest request;
  request.set_job(job);
  if (after) request.set_after(*after);
  return request;
}

}  // namespace vla

#endif  // VLA_CLI_PAGES_H_
