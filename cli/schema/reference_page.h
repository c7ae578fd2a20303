#ifndef VLA_CLI_SCHEMA_REFERENCE_PAGE_H_
#define VLA_CLI_SCHEMA_REFERENCE_PAGE_H_

#include <string>

namespace vla {

// docs/job-reference.md: a table of keys for each section of the job file.
std::string JobReferencePage();

}  // namespace vla

#endif  // VLA_CLI_SCHEMA_REFERENCE_PAGE_H_
