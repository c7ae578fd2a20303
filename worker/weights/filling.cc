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
  const std::string name = nn::OriginalName(weight);
  if (!Touches(name)) return visible;
  for (const Fill& fill : fills_.at(name)) {
    if (weight.tensor.sizes() == fill.stored.shape()) visible.clear();
    visible.push_back(fill);
  }
  return visible;
}

absl::Status Filling::FillSlice(const nn::Weight& weight,
                                const TensorSlice& slice, uint64_t seed) const {
  const std::vector<Fill> fills = VisibleFills(weight);
  const auto check = [&](const Fill& fill, const at::Tensor& read) {
    // A sum needs no memory, and passes on any NaN or infinity.
    if (!weight.is_parameter || std::isfinite(read.sum().item<double>()))
      return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        fill.source, ": ", weight.name,
        " has values that are not finite. Start from other weights."));
  };
  if (fills.size() == 1 && slice.shape == fills[0].stored.shape()) {
    VLA_RETURN_IF_ERROR(
        WithContext(slice.ReadFrom(fills[0].stored), fills[0].source));
    return check(fills[0], slice.values);
  }
  // Random numbers come only for a whole tensor.
  const at::Tensor whole = nn::InitialValues(weight, seed);
  const int64_t end = slice.first + slice.values.numel();
  for (const Fill& fill : fills) {
    const int64_t row = whole.numel() / whole.size(0);
    const int64_t first_row = slice.first / row;
    const int64_t rows =
        std::min((end + row - 1) / row, fill.stored.shape()[0]) - first_row;
    if (rows <= 0) continue;
    at::Tensor corner = whole.narrow(0, first_row, rows);
    for (int64_t dim = 1; dim < corner.dim(); ++dim)
      corner = corner.narrow(dim, 0, fill.stored.shape()[dim]);
    VLA_RETURN_IF_ERROR(WithContext(
        fill.stored.Narrow(0, first_row, rows).ReadInto(corner), fill.source));
    VLA_RETURN_IF_ERROR(check(fill, corner));
  }
  slice.values.copy_(
      whole.flatten().slice(0, slice.first, end).view_as(slice.values));
  return absl::OkStatus();
}

absl::Status Filling::Apply(const nn::Module& model, const TensorSlices& slices,
                            uint64_t seed,
                            absl::FunctionRef<void()> after_each) const {
  for (const nn::Weight& weight : model.Weights()) {
    const TensorSlice& slice = slices.at(weight.name);
    if (slice.values.numel() > 0)
      VLA_RETURN_IF_ERROR(FillSlice(weight, slice, seed));
    after_each();
  }
  return absl::OkStatus();
}

absl::Status Filling::Apply(const nn::Module& model, uint64_t seed,
                            absl::FunctionRef<void()> after_each) const {
  TensorSlices slices;
  for (const nn::Weight& weight : model.Weights())
    slices[weight.name] = TensorSlice::Whole(weight.tensor);
  return Apply(model, slices, seed, after_each);
}

std::string Filling::Describe(const nn::Module& model) const {
  int64_t all = 0;
  int64_t loaded = 0;
  std::vector<std::string> fresh;
  std::vector<std::string> partly_fresh;
  std::vector<std::string> whole;
  for (const nn::Weight& weight : model.Weights()) {
    if (!weight.is_parameter || nn::IsCopy(weight.name)) continue;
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
