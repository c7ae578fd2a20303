#include "worker/hub/settings.h"

#include <cstdlib>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/base/bundled.h"

namespace vla {
namespace {

// Of the first of these variables that has one.
std::string Value(std::initializer_list<const char*> names,
                  const std::string& otherwise = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value && *value) return value;
  }
  return otherwise;
}

fs::path PathValue(std::initializer_list<const char*> names,
                   const fs::path& otherwise) {
  return AbsolutePath(Value(names, otherwise), fs::current_path());
}

// An installed libcurl has none of its own. The system's are kept up to date.
std::string InstalledCertificates() {
  const std::optional<fs::path> bundled = BundledFile("cacert.pem");
  if (!bundled) return "";
  for (const char* system :
       {"/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (Exists(system)) return system;
  }
  return *bundled;
}

}  // namespace

HubSettings HubSettings::FromEnvironment() {
  const fs::path home = PathValue(
      {"HF_HOME"}, PathValue({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  HubSettings settings = {
      PathValue({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")};
  settings.endpoint = std::string(
      absl::StripSuffix(Value({"HF_ENDPOINT"}, settings.endpoint), "/"));
  settings.token = Value(
      {"HF_TOKEN"}, ReadFile(PathValue({"HF_TOKEN_PATH"}, home / "token"), 4096)
                        .value_or(""));
  absl::StripAsciiWhitespace(&settings.token);
  const std::string offline = absl::AsciiStrToLower(Value({"HF_HUB_OFFLINE"}));
  settings.offline = offline == "1" || offline == "on" || offline == "yes" ||
                     offline == "true";
  if (int seconds = 0;
      absl::SimpleAtoi(Value({"HF_HUB_DOWNLOAD_TIMEOUT"}), &seconds) &&
      seconds > 0) {
    settings.timeout = absl::Seconds(seconds);
  }
  settings.certificates = Value({"SSL_CERT_FILE"}, InstalledCertificates());
  return settings;
}

}  // namespace vla
