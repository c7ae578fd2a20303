// As much of HTTP as the coordinator's handlers see.
#ifndef VLA_SERVER_WEB_HTTP_H_
#define VLA_SERVER_WEB_HTTP_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/descriptor.h"

namespace vla {

// A GET. Its path and parameters are decoded.
struct HttpRequest {
  std::string path;
  std::map<std::string, std::string> parameters;
  // The headers of these names.
  std::string host;
  std::string authorization;
  // From a loopback address, with no sign of a proxy.
  bool from_this_machine = false;
};

struct HttpResponse {
  int status = 200;
  std::string_view type = "text/plain; charset=utf-8";
  std::string body = {};
  // In place of `body`.
  std::shared_ptr<const Descriptor> file = {};
  int64_t file_bytes = 0;
};

}  // namespace vla

#endif  // VLA_SERVER_WEB_HTTP_H_
