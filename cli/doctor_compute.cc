#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/diagnosis.h"
#include "cli/probes.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/net/version.h"

namespace vla {
namespace {

// For the CUDA 13 of env/cuda.yml.
constexpr int kOldestDriver = 580;

constexpr char kInstallAgain[] = "Install vlactl again.";

// What nvidia-smi says.
struct NvidiaDriver {
  std::string version;
  int64_t gpus = 0;
};

absl::StatusOr<NvidiaDriver> AskNvidiaDriver() {
  VLA_ASSIGN_OR_RETURN(const std::string listing,
                       RunProbe({"nvidia-smi", "--query-gpu=driver_version",
                                 "--format=csv,noheader"}));
  const std::vector<std::string> lines =
      absl::StrSplit(listing, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  if (lines.empty()) return absl::AbortedError("it lists no GPU");
  return NvidiaDriver{lines[0], std::ssize(lines)};
}

// Even without a driver, the bus shows it.
bool HasNvidiaCard() {
  std::error_code ignored;
  const fs::directory_iterator devices("/sys/bus/pci/devices", ignored);
  return std::any_of(begin(devices), end(devices), [](const auto& device) {
    const auto starts = [&](const char* file, std::string_view start) {
      return ReadFile(device.path() / file, 1 << 16)
          .value_or("")
          .starts_with(start);
    };
    return starts("vendor", "0x10de") && starts("class", "0x03");
  });
}

Diagnosis DiagnosePrograms(const absl::StatusOr<Json>& engine) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "programs";
  if (!engine.ok()) {
    return {kCheck, kFault, std::string(engine.status().message()),
            kInstallAgain};
  }
  const std::string release = OwnVersion().release();
  for (const std::string program :
       {"vla-server", "vla-worker", "vla-command"}) {
    const absl::StatusOr<std::string> answer =
        RunProbe({SiblingProgram(program), "--version"});
    if (!answer.ok()) {
      return {kCheck, kFault, std::string(answer.status().message()),
              kInstallAgain};
    }
    if (*answer != absl::StrCat(program, " ", release, "\n")) {
      return {kCheck, kFault,
              absl::StrCat("vlactl ", release, " lies beside ",
                           absl::StripAsciiWhitespace(*answer)),
              kInstallAgain};
    }
  }
  return {kCheck, kOk, absl::StrCat(release, ", ", DescribeBuild(*engine))};
}

Diagnosis DiagnoseDriver(const absl::StatusOr<NvidiaDriver>& driver,
                         bool for_cuda, bool gpus_work) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "driver";
  const std::string install = absl::StrCat(
      "Install NVIDIA's driver ", kOldestDriver,
      " or later, and reboot. A container must be started with the GPUs.");
  if (absl::IsNotFound(driver.status())) {
    if (HasNvidiaCard()) {
      return {kCheck, for_cuda ? kFault : kWarning,
              "this host has an NVIDIA GPU, but no nvidia-smi", install};
    }
    if (!for_cuda) return {kCheck, kOk, "none, and this build needs none"};
    return {kCheck, kWarning, "none, so jobs here train on the CPU", install};
  }
  if (!driver.ok()) {
    return {kCheck, for_cuda ? kFault : kWarning,
            absl::StrCat("nvidia-smi fails: ", driver.status().message()),
            "Reboot if the driver was updated. " + install};
  }
  // NVIDIA's compatibility package makes some older ones work.
  if (for_cuda && !gpus_work &&
      std::strtol(driver->version.c_str(), nullptr, 10) < kOldestDriver) {
    return {kCheck, kFault,
            "NVIDIA " + driver->version + " is too old for this build",
            install};
  }
  return {kCheck, kOk, "NVIDIA " + driver->version};
}

// `working` has the devices on which LibTorch has computed.
Diagnosis DiagnoseGpus(const absl::StatusOr<NvidiaDriver>& driver,
                       bool for_cuda, const absl::StatusOr<Json>& working) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "gpus";
  if (!driver.ok()) return {kCheck, kSkipped, "there is no working driver"};
  const std::string present = Counted(driver->gpus, "GPU");
  if (!for_cuda) {
    return {kCheck, kWarning, present + ", which this build cannot use",
            "Install the CUDA build: `./dev install --cuda PREFIX`."};
  }
  constexpr char kRemedy[] =
      "Look for errors in `nvidia-smi` and for Xid in `dmesg`. "
      "CUDA_VISIBLE_DEVICES hides a broken GPU from a worker.";
  if (!working.ok())
    return {kCheck, kFault, std::string(working.status().message()), kRemedy};
  const int64_t count = working->value("gpus", 0);
  const std::string finding =
      absl::StrCat("computed on ", count, " of ", present);
  if (count == driver->gpus) return {kCheck, kOk, finding};
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return {kCheck, kFault, finding, kRemedy};
  const std::string chosen =
      finding + ", with CUDA_VISIBLE_DEVICES=" + Quoted(visible);
  if (count > 0) return {kCheck, kOk, chosen};
  return {kCheck, kWarning, chosen, "Unset it to train on the GPUs."};
}

Diagnosis DiagnoseCollective(bool on_gpus) {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "collective";
  const std::string backend =
      on_gpus ? "NCCL, on two GPUs" : "Gloo, on the CPU";
  const absl::StatusOr<Json> summed =
      ProbeRank({"collective", on_gpus ? "cuda" : "cpu"});
  if (summed.ok())
    return {kCheck, kOk, "two ranks summed a tensor with " + backend};
  return {kCheck, kFault,
          absl::StrCat(backend, ": ", summed.status().message()),
          on_gpus ? "Enlarge /dev/shm, or try NCCL_P2P_DISABLE=1. A job's log "
                    "says more with NCCL_DEBUG=INFO."
                  : "Ranks meet on free ports of 127.0.0.1. Bring the loopback "
                    "interface up, and let the firewall pass it."};
}

Diagnosis DiagnoseDecoders() {
  using enum Diagnosis::Result;
  constexpr char kCheck[] = "decoders";
  constexpr char kRemedy[] =
      "Data sets in that format cannot be read. Install vlactl again, and see "
      "that LD_PRELOAD brings in no other FFmpeg.";
  const absl::StatusOr<Json> errors = ProbeRank({"decoders"});
  if (!errors.ok())
    return {kCheck, kFault, std::string(errors.status().message()), kRemedy};
  std::vector<std::string> good;
  std::vector<std::string> bad;
  for (const auto& [codec, error] : errors->items()) {
    if (error.is_null()) {
      good.push_back(codec);
    } else {
      bad.push_back(absl::StrCat(codec, ": ", error.get<std::string>()));
    }
  }
  if (!bad.empty()) return {kCheck, kFault, absl::StrJoin(bad, "; "), kRemedy};
  return {kCheck, kOk, "decoded " + absl::StrJoin(good, ", ")};
}

}  // namespace

void DiagnoseCompute(const DiagnosisSink& report) {
  const absl::StatusOr<Json> engine = ProbeRank({"version"});
  report(DiagnosePrograms(engine));
  const bool for_cuda = engine.ok() && engine->value("flavour", "") == "cuda";
  const absl::StatusOr<NvidiaDriver> driver = AskNvidiaDriver();
  const absl::StatusOr<Json> working =
      for_cuda && driver.ok() ? ProbeRank({"gpus"}) : Json::object();
  const int gpus = working.ok() ? working->value("gpus", 0) : 0;
  report(DiagnoseDriver(driver, for_cuda, gpus > 0));
  if (!engine.ok()) {
    for (const char* check : {"gpus", "collective", "decoders"})
      report({check, Diagnosis::Result::kSkipped, "vla-rank does not start"});
    return;
  }
  report(DiagnoseGpus(driver, for_cuda, working));
  // NCCL refuses two ranks on one GPU.
  report(DiagnoseCollective(gpus >= 2));
  report(DiagnoseDecoders());
}

}  // namespace vla
