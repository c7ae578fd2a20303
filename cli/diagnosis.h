// The checks of `vlactl doctor`.
#ifndef VLA_CLI_DIAGNOSIS_H_
#define VLA_CLI_DIAGNOSIS_H_

#include <cstdint>
#include <functional>
#include <string>

#include "common/base/files.h"

namespace vla {

struct Diagnosis {
  // With a warning, jobs run, though not as well as they could.
  enum class Result : uint8_t { kOk, kSkipped, kWarning, kFault };

  // Scripts rely on it.
  std::string check;
  Result result;
  std::string finding;
  // For every warning and fault.
  std::string remedy = {};
};

// Gets each as soon as it is known.
using DiagnosisSink = std::function<void(const Diagnosis&)>;

// doctor_compute.cc: the programs, driver, GPUs, a collective and decoders.
void DiagnoseCompute(const DiagnosisSink& report);

// doctor_disk.cc: the state folder's disk, which need not exist yet, and shared
// memory. Leaves no file behind.
void DiagnoseDisks(const fs::path& home, const DiagnosisSink& report);

}  // namespace vla

#endif  // VLA_CLI_DIAGNOSIS_H_
