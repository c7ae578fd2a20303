#ifndef VLA_WORKER_HUB_SETTINGS_H_
#define VLA_WORKER_HUB_SETTINGS_H_

#include <string>

#include "absl/time/time.h"
#include "common/base/files.h"

namespace vla {

struct HubSettings {
  // From the variables that huggingface_hub reads, and the token that it
  // stores.
  static HubSettings FromEnvironment();

  fs::path cache;
  // With no final slash.
  std::string endpoint = "https://huggingface.co";
  // It goes to the endpoint alone, and into no message.
  std::string token = {};
  bool offline = false;
  // For this long a request may get nothing.
  absl::Duration timeout = absl::Seconds(60);
  // Before a request's second try. It doubles with each further one.
  absl::Duration retry_delay = absl::Seconds(1);
  // The certificates to trust, in place of libcurl's.
  std::string certificates = {};
};

}  // namespace vla

#endif  // VLA_WORKER_HUB_SETTINGS_H_
