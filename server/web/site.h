#ifndef VLA_SERVER_WEB_SITE_H_
#define VLA_SERVER_WEB_SITE_H_

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "server/rpc/tokens.h"
#include "server/web/http.h"
#include "server/web/page_data.h"

namespace vla {

// What the HTTP port has, and who gets it. Thread-safe.
//
//   /healthz                         Anybody
//   /metrics                         This machine, or a viewer's token
//   / and the page's other files     Anybody; they hold no data
//   /api/TOPIC                       A viewer's token, or the page's pass
//   /media/JOB/PASS/EVALUATION/NAME  The pass for that job's media
class Site {
 public:
  // `names` are the hosts that requests may name, beside localhost and IP
  // addresses. `tokens` and `data` outlive it.
  Site(std::set<std::string> names, const Tokens& tokens, const PageData& data,
       std::function<std::string()> render_metrics)
      : names_(std::move(names)),
        tokens_(tokens),
        data_(data),
        render_metrics_(std::move(render_metrics)) {}

  HttpResponse Answer(const HttpRequest& request) const;

 private:
  absl::StatusOr<HttpResponse> Route(const HttpRequest& request) const;
  absl::StatusOr<v1::Token> Viewer(const HttpRequest& request) const;
  absl::StatusOr<std::string> ReadApi(std::string_view topic,
                                      const HttpRequest& request) const;
  absl::StatusOr<HttpResponse> ReadMedia(std::string_view path) const;

  std::set<std::string> names_;
  const Tokens& tokens_;
  const PageData& data_;
  std::function<std::string()> render_metrics_;
};

}  // namespace vla

#endif  // VLA_SERVER_WEB_SITE_H_
