#ifndef VLA_CLI_SCHEMA_JSON_SCHEMA_H_
#define VLA_CLI_SCHEMA_JSON_SCHEMA_H_

#include "nlohmann/json.hpp"

namespace vla {

// docs/job.schema.json, in draft 7. Whatever ReadJobFile() accepts is valid
// under it. The reverse does not hold: it leaves out how values relate to one
// another, and the bounds of a number that a YAML reader takes for text.
nlohmann::ordered_json JobJsonSchema();

}  // namespace vla

#endif  // VLA_CLI_SCHEMA_JSON_SCHEMA_H_
