#include "worker/agent/slots.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace vla {
namespace {

// Of the first that is set.
std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name)) return value;
  }
  return "";
}

bool IsGpuIndex(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, absl::ascii_isdigit);
}

}  // namespace

std::optional<SlurmGrant> SlurmGrant::FromEnvironment() {
  // The shell of salloc has a job's id too, but runs on the login node.
  if (std::getenv("SLURMD_NODENAME") == nullptr) return std::nullopt;
  // With none of these the job has no GPU, however many it can see.
  SlurmGrant grant = {FirstVariable(
      {"CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS"})};
  // A batch script has all of the job's cores here, and srun's task its share.
  const std::string cores =
      std::getenv("SLURM_STEP_ID") == nullptr
          ? FirstVariable({"SLURM_CPUS_ON_NODE"})
          : FirstVariable({"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"});
  if (!absl::SimpleAtoi(cores, &grant.cores)) grant.cores = 0;
  return grant;
}

int SlurmGrant::CountGpus() const {
  const std::vector<std::string_view> names = absl::StrSplit(gpus, ',');
  return static_cast<int>(std::ranges::count_if(names, [](auto name) {
    return IsGpuIndex(name) || name.starts_with("GPU-") ||
           name.starts_with("MIG-");
  }));
}

std::vector<v1::Slot> SlurmGrant::Choose(std::string_view listing) const {
  // Where a cgroup hides the others, nvidia-smi counts the job's own from 0,
  // and SLURM_JOB_GPUS still has their numbers on the whole node.
  std::vector<v1::Slot> all = ParseGpus(listing, std::nullopt);
  const std::vector<std::string_view> names = absl::StrSplit(gpus, ',');
  if (names.size() == all.size() && std::ranges::all_of(names, IsGpuIndex))
    return all;
  return ParseGpus(listing, gpus);
}

std::vector<v1::Slot> FindGpus() {
  const absl::StatusOr<Captured> listing =
      CaptureOutput({"nvidia-smi", "--query-gpu=index,uuid,memory.total,name",
                     "--format=csv,noheader,nounits"});
  if (!listing.ok()) return {};
  if (const auto grant = SlurmGrant::FromEnvironment())
    return grant->Choose(listing->output);
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return ParseGpus(listing->output, std::nullopt);
  return ParseGpus(listing->output, visible);
}

std::vector<v1::Slot> ParseGpus(std::string_view listing,
                                std::optional<std::string_view> visible) {
  std::vector<std::pair<std::string, v1::Slot>> present;
  std::vector<v1::Slot> gpus;
  for (const std::string_view line : absl::StrSplit(listing, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(
        absl::StripAsciiWhitespace(line), absl::MaxSplits(", ", 3));
    if (fields.size() != 4 || !fields[1].starts_with("GPU-")) continue;
    v1::Slot& gpu = gpus.emplace_back();
    gpu.set_gpu_uuid(Printable(fields[1]));
    if (int64_t mib = 0; absl::SimpleAtoi(fields[2], &mib))
      gpu.set_gpu_memory_bytes(mib << 20);
    gpu.set_gpu_name(Printable(fields[3]));
    present.emplace_back(fields[0], gpu);
  }
  if (!visible) return gpus;

  gpus.clear();
  for (std::string_view name : absl::StrSplit(*visible, ',')) {
    name = absl::StripAsciiWhitespace(name);
    const auto found = std::ranges::find_if(present, [&](const auto& gpu) {
      return gpu.first == name || (name.starts_with("GPU-") &&
                                   gpu.second.gpu_uuid().starts_with(name));
    });
    if (found == present.end()) break;
    gpus.push_back(found->second);
    present.erase(found);
  }
  return gpus;
}

int CountCores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  // A container sees all of its host's cores, however few it may use.
  const std::string limit =
      ReadFile("/sys/fs/cgroup/cpu.max", 100).value_or("");
  const std::pair<std::string, std::string> fields = absl::StrSplit(limit, ' ');
  int quota = 0;
  int period = 0;
  if (absl::SimpleAtoi(fields.first, &quota) &&
      absl::SimpleAtoi(fields.second, &period) && period > 0) {
    cores = std::min(cores, quota / period);
  }
  // Slurm sets an affinity only where the site has it do so.
  if (const auto grant = SlurmGrant::FromEnvironment();
      grant && grant->cores > 0)
    cores = std::min(cores, grant->cores);
  return std::max(cores, 1);
}

absl::StatusOr<std::vector<v1::Slot>> MakeSlots(std::vector<v1::Slot> gpus,
                                                int cores, int wanted) {
  const auto gpu_count = static_cast<int>(gpus.size());
  if (gpu_count > 0 && wanted > gpu_count) {
    return absl::InvalidArgumentError(
        absl::StrCat("--slots ", wanted, " is more than this host's ",
                     Counted(gpu_count, "GPU"),
                     ", and two ranks cannot share one. Ask for fewer, or hide "
                     "the GPUs with "
                     "CUDA_VISIBLE_DEVICES= to train on the CPU."));
  }
  constexpr int kCpuSlots = 2;
  if (wanted <= 0) wanted = gpu_count > 0 ? gpu_count : kCpuSlots;
  std::vector<v1::Slot> slots = std::move(gpus);
  slots.resize(wanted);
  for (v1::Slot& slot : slots) slot.set_cores(std::max(1, cores / wanted));
  return slots;
}

}  // namespace vla
