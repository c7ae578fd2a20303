#include "worker/kernels/dispatch.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Version.h>
#include <ATen/autocast_mode.h>

#include <algorithm>
#include <mutex>

namespace vla::kernels {
namespace {

const Routines* RoutinesIfAny() {
  static const Routines* const routines = []() -> const Routines* {
#ifdef __x86_64__
    if (at::get_cpu_capability() == "AVX512") return &avx512::kRoutines;
    if (at::get_cpu_capability() == "AVX2") return &avx2::kRoutines;
#endif
    return nullptr;
  }();
  return routines;
}

}  // namespace

bool RoutinesTake(std::initializer_list<at::Tensor> tensors) {
  return RoutinesIfAny() && !at::autocast::is_autocast_enabled(at::kCPU) &&
         std::ranges::all_of(tensors, [](const at::Tensor& x) {
           return !x.defined() ||
                  (x.is_cpu() && x.scalar_type() == at::kFloat && x.dim() > 0 &&
                   x.numel() > 0);
         });
}

const Routines& ChosenRoutines() { return *RoutinesIfAny(); }

DropoutDraw DrawDropout(double probability) {
  if (probability == 0) return {};
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return {probability, generator.get<at::CPUGeneratorImpl>()->random64()};
}

}  // namespace vla::kernels
