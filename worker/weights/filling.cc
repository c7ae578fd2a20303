#include "worker/weights/filling.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "worker/weights/mismatch.h"

namespace vla {

void Filling::Add(const StoredTensors& fills, const std::string& source) {
  for (const auto& [name, stored] : fills)
    fills_[name].push_back({stored, source});
}

std::vector<Filling::Fill> Filling::VisibleFills(
    const nn::Weight& weight) const {
  std::vector<Fill> visible;
  if (!Touches(weight.name)) return visible;
  for (const Fill& fill : fills_.at(weight.name)) {
    if (weight.tensor.sizes() == fill.stored.shape()) visible.clear();
    visible.push_back(fill);
  }
  return visible;
}

absl::Status Filling::Apply(const nn::Module& model, uint64_t seed,
                            absl::FunctionRef<void()> after_each) const {
  for (const nn::Weight& weight : model.Weights()) {
    const std::vector<Fill> fills = VisibleFills(weight);
    if (fills.empty() || weight.tensor.sizes() != fills[0].stored.shape())
      weight.tensor.detach().copy_(nn::InitialValues(weight, seed));
    for (const auto& [stored, source] : fills) {
      at::Tensor corner = weight.tensor.detach();
      for (int64_t dim = 0; dim < corner.dim(); ++dim)
        corner = corner.narrow(dim, 0, stored.shape()[dim]);
      VLA_RETURN_IF_ERROR(WithContext(stored.ReadInto(corner), source));
      // A sum needs no memory, and passes on any NaN or infinity.
      if (weight.is_parameter && !std::isfinite(corner.sum().item<double>())) {
        return absl::FailedPreconditionError(absl::StrCat(
            source, ": ", weight.name,
            " has values that are not finite. Start from other weights."));
      }
    }
    after_each();
  }
  return absl::OkStatus();
}

std::string Filling::Describe(const nn::Module& model) const {
  int64_t all = 0;
  int64_t loaded = 0;
  std::vector<std::string> fresh;
  std::vector<std::string> partly_fresh;
  std::vector<std::string> whole;
  for (const nn::Weight& weight : model.Weights()) {
    if (!weight.is_parameter) continue;
    int64_t covered = 0;
    for (const Fill& fill : VisibleFills(weight))
      covered = std::max(covered, fill.stored.numel());
    all += weight.tensor.numel();
    loaded += covered;
    if (covered == weight.tensor.numel()) {
      whole.push_back(weight.name);
    } else {
      (covered == 0 ? fresh : partly_fresh).push_back(weight.name);
    }
  }
  if (loaded == all)
    return absl::StrCat("loaded all ", FormatCount(all), " parameters");
  std::string text = absl::StrFormat(
      "loaded %s of %s parameters; %s (%.3g%%) start fresh",
      FormatCount(loaded), FormatCount(all), FormatCount(all - loaded),
      100 * static_cast<double>(all - loaded) / static_cast<double>(all));
  if (!fresh.empty()) absl::StrAppend(&text, ": ", ListNames(fresh, whole));
  if (!partly_fresh.empty()) {
    absl::StrAppend(&text, fresh.empty() ? ":" : "; and", " a part of ",
                    ListNames(partly_fresh, whole));
  }
  return text;
}

}  // namespace vla
