#ifndef VLA_SERVER_WEB_JOB_YAML_H_
#define VLA_SERVER_WEB_JOB_YAML_H_

#include <string>

#include "proto/job.pb.h"

namespace vla {

// A job file that gives this job.
std::string JobYaml(const v1::Job& job);

}  // namespace vla

#endif  // VLA_SERVER_WEB_JOB_YAML_H_
