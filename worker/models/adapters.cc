#include "worker/models/adapters.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace vla {
namespace {

using Kind = nn::Matrix::Kind;

// As in peft, a pattern may leave out the first parts of a name.
bool NamesModule(const std::string& pattern, const std::string& module) {
  return MatchesAny({pattern, "*." + pattern}, module);
}

bool Targets(const std::string& pattern, const std::string& module, Kind kind) {
  if (pattern == "all-embeddings") return kind == Kind::kEmbedding;
  // As in peft, that is without the layer that gives the logits.
  if (pattern == "all-linear")
    return kind != Kind::kEmbedding && !NamesModule("lm_head", module);
  return NamesModule(pattern, module);
}

bool Saves(const std::string& pattern, const std::string& tensor) {
  return NamesModule(pattern, tensor) || NamesModule(pattern + ".*", tensor);
}

std::string ModuleOf(const std::string& prefix) {
  return prefix.substr(0, prefix.size() - 1);
}

absl::Status IdlePattern(std::string_view key, const std::string& pattern,
                         const std::set<std::string>& candidates) {
  return absl::InvalidArgumentError(absl::StrCat(
      "train.lora.", key, ": ", Quoted(pattern),
      " matches nothing that the model trains. The names of its linear layers "
      "and embeddings end in ",
      absl::StrJoin(candidates, ", ")));
}

// base + left * right, in fp32, a few rows at a time.
absl::StatusOr<StoredTensor> LazySum(const StoredTensor& base,
                                     const at::Tensor& left,
                                     const at::Tensor& right) {
  const auto row_bytes = static_cast<int64_t>(sizeof(float)) * right.size(1);
  const auto read = [=](int64_t offset, std::span<char> out) -> absl::Status {
    const int64_t first = offset / row_bytes;
    const int64_t count =
        (offset + std::ssize(out) - 1) / row_bytes + 1 - first;
    const at::Tensor rows = at::empty({count, right.size(1)}, at::kFloat);
    VLA_RETURN_IF_ERROR(base.Narrow(0, first, count).ReadInto(rows));
    // In double, so that it does not matter how the rows are cut.
    rows.add_(at::matmul(left.narrow(0, first, count), right).to(at::kFloat));
    std::memcpy(out.data(), &BytesOf(rows)[offset % row_bytes], out.size());
    return absl::OkStatus();
  };
  return StoredTensor::Create({at::kFloat, base.shape()}, read,
                              row_bytes * left.size(0));
}

}  // namespace

double AlphaOf(const v1::LoraSettings& settings) {
  return settings.has_alpha() ? settings.alpha() : 2 * settings.rank();
}

bool IsTarget(const v1::LoraSettings& settings, const std::string& module,
              Kind kind) {
  const auto targets = [&](const std::string& pattern) {
    return Targets(pattern, module, kind);
  };
  if (IsSaved(settings, module)) return false;
  return settings.targets().empty()
             ? targets("all-linear") || targets("all-embeddings")
             : std::ranges::any_of(settings.targets(), targets);
}

bool IsSaved(const v1::LoraSettings& settings, const std::string& tensor) {
  return std::ranges::any_of(
      settings.modules_to_save(),
      [&](const std::string& pattern) { return Saves(pattern, tensor); });
}

absl::Status AddAdapters(const v1::LoraSettings& settings, Model& model) {
  std::set<std::string> trained;
  for (const nn::Weight& weight : model.Weights()) {
    if (weight.is_parameter && !nn::IsCopy(weight.name) &&
        !model.GroupOf(weight).frozen())
      trained.insert(weight.name);
  }
  std::set<std::string> endings;
  std::set<std::string> idle(settings.targets().begin(),
                             settings.targets().end());
  for (const auto& [prefix, child] : model.Descendants()) {
    auto* matrix = dynamic_cast<nn::Matrix*>(child);
    if (matrix == nullptr || !trained.contains(prefix + matrix->name()))
      continue;
    const std::string module = ModuleOf(prefix);
    endings.insert(module.substr(module.rfind('.') + 1));
    if (!IsTarget(settings, module, matrix->kind())) continue;
    matrix->Adapt({settings.rank(), AlphaOf(settings) / settings.rank(),
                   settings.dropout()});
    std::erase_if(idle, [&](const std::string& pattern) {
      return Targets(pattern, module, matrix->kind());
    });
  }
  if (!idle.empty()) return IdlePattern("targets", *idle.begin(), endings);
  for (const std::string& pattern : settings.modules_to_save()) {
    if (std::ranges::none_of(trained, std::bind_front(Saves, pattern)))
      return IdlePattern("modules_to_save", pattern, endings);
  }
  if (!AdaptedMatrices(model).empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "train.lora: no linear layer or embedding is left to adapt; remove it");
}

v1::OptimizerSettings::Group DefaultGroupOf(const v1::TrainSettings& train,
                                            const Model& model,
                                            const nn::Weight& parameter) {
  v1::OptimizerSettings::Group group = model.GroupOf(parameter);
  if (nn::IsCopy(parameter.name) ||
      (train.has_lora() && !MatchesAny({kAdapterPattern}, parameter.name) &&
       !IsSaved(train.lora(), parameter.name)))
    group.set_frozen(true);
  return group;
}

std::vector<AdaptedMatrix> AdaptedMatrices(const Model& model) {
  std::vector<AdaptedMatrix> adapted;
  for (const auto& [prefix, child] : model.Descendants()) {
    const auto* matrix = dynamic_cast<const nn::Matrix*>(child);
    if (matrix == nullptr || !matrix->adapted()) continue;
    adapted.push_back({ModuleOf(prefix), prefix + matrix->name(),
                       prefix + matrix->down_name(), prefix + matrix->up_name(),
                       *matrix});
  }
  return adapted;
}

absl::Status MergeAdapters(const Model& model, StoredTensors& weights) {
  for (const AdaptedMatrix& adapted : AdaptedMatrices(model)) {
    VLA_ASSIGN_OR_RETURN(at::Tensor down,
                         weights.extract(adapted.down).mapped().Read());
    VLA_ASSIGN_OR_RETURN(at::Tensor up,
                         weights.extract(adapted.up).mapped().Read());
    down = down.to(at::kDouble);
    up = up.to(at::kDouble) * adapted.matrix.scale();
    StoredTensor& base = weights.at(adapted.weight);
    VLA_ASSIGN_OR_RETURN(base, adapted.matrix.kind() == Kind::kLinear
                                   ? LazySum(base, up, down)
                                   : LazySum(base, down.t(), up.t()));
  }
  return absl::OkStatus();
}

}  // namespace vla
