// JSON with the very bytes of Python's json.dumps().
#ifndef VLA_WORKER_ROOMS_PYTHON_JSON_H_
#define VLA_WORKER_ROOMS_PYTHON_JSON_H_

#include <string>

#include "nlohmann/json.hpp"

namespace vla::rooms {

// A positive `indent` is json.dumps()'s. Broken UTF-8 becomes U+FFFD.
std::string PythonJson(const nlohmann::ordered_json& value, int indent = 0);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_PYTHON_JSON_H_
