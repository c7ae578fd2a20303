#ifndef VLA_WORKER_HUB_CONNECTION_H_
#define VLA_WORKER_HUB_CONNECTION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "worker/hub/settings.h"

namespace vla {

// For a URL. Slashes stay if `keep_slashes`.
std::string PercentEncoded(std::string_view text, bool keep_slashes);

// GET requests to the Hub, which follow redirects and are tried again while
// that may help. What then still fails is Unavailable. Not thread-safe.
class HubConnection {
 public:
  // `settings` outlives it.
  explicit HubConnection(const HubSettings& settings);

  struct Page {
    std::string body;
    // The URL of the next; empty for the last.
    std::string next;
  };
  absl::StatusOr<Page> GetPage(const std::string& url);

  // Gets the bytes at that offset of the file. An error ends the download.
  using Sink = absl::FunctionRef<absl::Status(int64_t, std::string_view)>;
  // From `offset` on, or from 0 if the server cannot do that.
  absl::Status Download(const std::string& url, int64_t offset, Sink sink);

 private:
  // One request. Moves `offset` past what has come.
  absl::Status Try(const std::string& url, int64_t& offset, Sink sink);
  absl::Status Refusal() const;
  int64_t ResponseCode() const;
  std::string Header(const char* name) const;

  const HubSettings& settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace vla

#endif  // VLA_WORKER_HUB_CONNECTION_H_
