// What the page's scripts get. It changes with them, and is no public format.
#ifndef VLA_SERVER_WEB_PAGE_JSON_H_
#define VLA_SERVER_WEB_PAGE_JSON_H_

#include <string>

#include "nlohmann/json.hpp"
#include "proto/coordinator.pb.h"
#include "server/store/series.h"

namespace vla {

// As Protobuf has it: defaults are left out, and NaN is "NaN".
nlohmann::json MessageJson(const google::protobuf::Message& message);

// What a table shows of a job.
nlohmann::json JobRowJson(const v1::JobStatus& job);
// That, and the rest.
nlohmann::json JobDetailJson(const v1::JobStatus& job);

// As text, with six digits for a value, since a page asks for it every few
// seconds.
std::string SeriesJson(const Series& series);

std::string JsonText(const nlohmann::json& value);

}  // namespace vla

#endif  // VLA_SERVER_WEB_PAGE_JSON_H_
