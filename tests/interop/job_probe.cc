// vla-job-probe JOB.yaml... reads job files as `vlactl submit` does. It prints
// a line of JSON for each, with its `settings` or its `error`, and exits with 2
// if any has an error.
#include <iostream>
#include <span>

#include "common/job/job_file.h"
#include "common/job/schema.h"
#include "nlohmann/json.hpp"

int main(int argc, char** argv) {
  int status = 0;
  for (const char* path : std::span(argv, argc).subspan(1)) {
    nlohmann::json line;
    if (const auto job = vla::ReadJobFile(path); job.ok()) {
      line["settings"] = vla::SettingsOf(*job);
    } else {
      line["error"] = std::string(job.status().message());
      status = 2;
    }
    std::cout << line << '\n';
  }
  return status;
}
