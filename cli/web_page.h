#ifndef VLA_CLI_WEB_PAGE_H_
#define VLA_CLI_WEB_PAGE_H_

#include <span>
#include <string>

#include "cli/client.h"

namespace vla {

// Places on the page, as server/web/page/route.js reads them.
std::string JobsRoute(std::span<const v1::JobStatus> jobs);
std::string GroupRoute(const std::string& group);

// The address of a place, and how to get in. It has no token, so it may go into
// a log.
std::string DescribeWebPage(Client& client, const std::string& route = "");

}  // namespace vla

#endif  // VLA_CLI_WEB_PAGE_H_
