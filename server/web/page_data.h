#ifndef VLA_SERVER_WEB_PAGE_DATA_H_
#define VLA_SERVER_WEB_PAGE_DATA_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "server/rpc/driver.h"
#include "server/store/history.h"
#include "server/store/series.h"
#include "server/web/http.h"

namespace vla {

// Answers the page's questions, once the asker is let in. Thread-safe.
class PageData {
 public:
  using ListWorkers = std::function<v1::ListWorkersResponse()>;

  // The first three outlive it.
  PageData(const Driver& driver, History& history, SeriesReader& series,
           ListWorkers list_workers)
      : driver_(driver),
        history_(history),
        series_(series),
        list_workers_(std::move(list_workers)) {}

  // JSON for `topic`, such as "series". The parameters say of what.
  absl::StatusOr<std::string> Read(std::string_view topic,
                                   const HttpRequest& request) const;

  absl::StatusOr<HttpResponse> Media(const std::string& job_id,
                                     int64_t evaluation,
                                     const std::string& name) const;

 private:
  absl::StatusOr<std::shared_ptr<const v1::JobStatus>> FindJob(
      const std::string& reference) const;
  absl::StatusOr<std::string> ReadOverview(const HttpRequest& request) const;
  absl::StatusOr<std::string> ReadComparison(const HttpRequest& request) const;
  absl::StatusOr<std::string> ReadSeries(const std::string& job_id,
                                         const HttpRequest& request) const;
  // The page that follows the parameter `after`.
  template <typename Page>
  absl::StatusOr<std::string> ReadList(const std::string& job_id,
                                       const HttpRequest& request) const;
  // Without `after`, the page that precedes `before`, or else the last.
  template <typename Page>
  absl::StatusOr<std::string> ReadFeed(const std::string& job_id,
                                       const HttpRequest& request) const;

  const Driver& driver_;
  History& history_;
  SeriesReader& series_;
  ListWorkers list_workers_;
};

}  // namespace vla

#endif  // VLA_SERVER_WEB_PAGE_DATA_H_
