#include "worker/hub/pins.h"

#include "common/base/file_lock.h"
#include "common/base/json.h"

namespace vla {

absl::StatusOr<HubPath> PinForJob(const Hub& hub, HubPath path,
                                  const fs::path& job_folder) {
  if (job_folder.empty()) return hub.Pin(std::move(path));
  const fs::path file = job_folder / "hub.json";
  VLA_RETURN_IF_ERROR(WithContext(MakeFolders(job_folder), "output_dir"));
  VLA_ASSIGN_OR_RETURN(const FileLock lock,
                       FileLock::Acquire(job_folder / "hub.lock"));
  auto pins = nlohmann::ordered_json::object();
  if (Exists(file)) {
    VLA_ASSIGN_OR_RETURN(const std::string text, ReadFile(file, 1 << 20));
    VLA_ASSIGN_OR_RETURN(pins,
                         WithContext(ParseJsonObject(text), file.string()));
  }
  auto& pin =
      pins[HubPath{path.dataset, path.repository, path.revision}.ToString()];
  if (pin.is_string() && IsHash(pin.get<std::string>(), 40)) {
    path.revision = pin.get<std::string>();
    return path;
  }
  VLA_ASSIGN_OR_RETURN(path, hub.Pin(path));
  pin = path.revision;
  VLA_RETURN_IF_ERROR(WriteFileAtomically(file, pins.dump(2) + "\n"));
  return path;
}

}  // namespace vla
