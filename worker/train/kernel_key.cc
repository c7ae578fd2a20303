#include "worker/train/kernel_key.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "common/base/random.h"

namespace vla {
namespace {

using Beginnings = std::initializer_list<std::string_view>;

bool BeginsWithAny(std::string_view text, Beginnings beginnings) {
  return std::ranges::any_of(beginnings, [&](std::string_view beginning) {
    return text.starts_with(beginning);
  });
}

// Of the file's first paragraph.
std::string LinesBeginning(const fs::path& path, Beginnings beginnings) {
  std::ifstream file(path);
  std::string lines;
  for (std::string line; std::getline(file, line) && !line.empty();) {
    if (BeginsWithAny(line, beginnings)) absl::StrAppend(&lines, line, "\n");
  }
  return lines;
}

ContentKey KeyOfProgram() {
  std::ifstream file("/proc/self/exe", std::ios::binary);
  // Then it shares nothing with any other.
  if (!file) return ContentKey().With(RandomHex(16));
  ContentKey key;
  std::string block(size_t{1} << 18, '\0');
  while (file.read(block.data(), std::ssize(block)).gcount() > 0)
    key = key.With(std::string_view(block).substr(0, file.gcount()));
  return key;
}

std::string VariablesOfLibraries() {
  std::set<std::string_view> found;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (BeginsWithAny(*variable, {"ATEN_", "CUBLAS", "CUDNN_", "DNNL_", "MKL_",
                                  "NVIDIA_TF32", "ONEDNN_", "TORCH_"}))
      found.insert(*variable);
  }
  return absl::StrJoin(found, "\n");
}

std::string DescribeGpu(at::Device device) {
  const fs::path driver = "/proc/driver/nvidia";
  std::set<std::string> models;
  std::error_code ignored;
  for (const auto& gpu : fs::directory_iterator(driver / "gpus", ignored))
    models.insert(LinesBeginning(gpu.path() / "information", {"Model"}));
  const at::Context& context = at::globalContext();
  std::string text = absl::StrCat(absl::StrJoin(models, ""),
                                  LinesBeginning(driver / "version", {"NVRM"}),
                                  context.deterministicAlgorithms());
  // Where the kind is in doubt, each GPU has entries of its own.
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
      models.size() != 1)
    absl::StrAppend(&text, visible ? visible : "", device.str());
  return text;
}

}  // namespace

ContentKey KernelKey(at::Device device) {
  // MKL and oneDNN choose by the maker, the model and the caches too.
  static const ContentKey host =
      KeyOfProgram()
          .With(at::show_config())
          .With(at::get_cpu_capability())
          .With(LinesBeginning("/proc/cpuinfo", {"vendor_id", "cpu family",
                                                 "model", "cache size", "flags",
                                                 "Features", "CPU part"}));
  return host.With(VariablesOfLibraries())
      .With(at::get_num_threads())
      .With(device.is_cuda() ? DescribeGpu(device) : "cpu");
}

}  // namespace vla
