#include "worker/models/embodiments.h"

#include <limits>
#include <vector>

#include "absl/strings/str_join.h"
#include "worker/models/needs.h"
#include "worker/models/normalizer.h"

namespace vla {
namespace {

at::Tensor TabulateOrigins(const v1::DataProfile& data) {
  const v1::Feature* action = FindFeature(data, kAction);
  at::Tensor origins =
      at::full({data.datasets_size(), action ? action->vector().width() : 0},
               -1, at::kLong);
  for (int set = 0; set < data.datasets_size(); ++set) {
    const v1::Feature* own = FindFeature(data.datasets(set), kAction);
    for (int i = 0; own && i < own->vector().origins_size(); ++i) {
      if (const int origin = own->vector().origins(i); origin >= 0) {
        origins[set][SlotOf(own->vector(), i)] =
            SlotOf(FindFeature(data.datasets(set), kState)->vector(), origin);
      }
    }
  }
  return origins;
}

}  // namespace

at::Tensor SlotsOf(const v1::Feature::Vector& own) {
  std::vector<int64_t> slots(own.width());
  for (int i = 0; i < own.width(); ++i) slots[i] = SlotOf(own, i);
  return at::tensor(slots);
}

absl::StatusOr<int> ChooseRobot(const v1::DataProfile& data,
                                const std::string& name) {
  std::vector<std::string> names;
  std::vector<int> matches;
  for (int i = 0; i < data.datasets_size(); ++i) {
    if (data.datasets(i).conversations()) continue;
    names.push_back(data.datasets(i).name());
    if (name.empty() || name == names.back()) matches.push_back(i);
  }
  if (matches.size() == 1) return matches[0];
  return absl::InvalidArgumentError(
      absl::StrCat("the policy was trained on ", absl::StrJoin(names, ", "),
                   "; say with --dataset which one's robot it is for"));
}

Embodiments::Embodiments(const v1::DataProfile& data)
    : origins_(TabulateOrigins(data)) {
  const int64_t sets = data.datasets_size();
  for (const v1::Feature& feature : data.features()) {
    if (!feature.has_vector()) {
      const at::Tensor& absent = absent_[feature.name()] =
          at::empty({sets}, at::kBool);
      for (int set = 0; set < sets; ++set)
        absent[set] = !FindFeature(data.datasets(set), feature.name());
      continue;
    }
    const int64_t width = feature.vector().width();
    const at::Tensor& absent = absent_[feature.name()] =
        at::ones({sets, width}, at::kBool);
    const at::Tensor zeros = at::zeros({sets, 1, width});
    const Tables& tables = vectors_[feature.name()] = {
        zeros, zeros.clone(), zeros + 1,
        zeros + std::numeric_limits<double>::infinity(), zeros.clone()};
    for (int set = 0; set < sets; ++set) {
      const v1::Feature* own = FindFeature(data.datasets(set), feature.name());
      if (own == nullptr) continue;
      const Normalizer normalizer(own->vector());
      const at::Tensor slots = SlotsOf(own->vector());
      absent[set].index_fill_(0, slots, false);
      tables.center[set][0].index_copy_(0, slots, normalizer.center());
      tables.spread[set][0].index_copy_(0, slots, normalizer.spread());
      tables.divisor[set][0].index_copy_(0, slots, normalizer.divisor());
      const auto& mean = own->vector().statistics().mean();
      for (int i = 0; i < mean.size(); ++i)
        tables.mean[set][0][SlotOf(own->vector(), i)] = mean[i];
      if (own->vector().clip()) tables.limit[set].fill_(1);
    }
  }
}

at::Tensor Embodiments::Normalize(const at::Tensor& datasets,
                                  TensorMap& samples) const {
  const at::Tensor elements = origins_.index({datasets});
  at::Tensor origins = at::zeros_like(elements, at::kFloat).unsqueeze(1);
  if ((elements >= 0).any().item<bool>()) {
    origins = samples.at(kState)
                  .select(1, -1)
                  .gather(1, elements.clamp_min(0))
                  .masked_fill_(elements < 0, 0)
                  .unsqueeze(1);
  }
  for (const auto& [name, absent] : absent_)
    samples[AbsentKey(name)] = absent.index({datasets});
  for (const auto& [name, tables] : vectors_) {
    if (!samples.contains(name)) continue;
    at::Tensor& values = samples.at(name);
    at::Tensor hidden = samples.at(AbsentKey(name)).unsqueeze(1);
    if (name == kAction) {
      values = values - origins;
      hidden = hidden | samples.at(PaddingKey(name)).unsqueeze(2);
    }
    const at::Tensor limit = tables.limit.index({datasets});
    values = ((values - tables.center.index({datasets})) /
              tables.divisor.index({datasets}))
                 .clamp_(-limit, limit)
                 .masked_fill_(hidden, 0);
  }
  return origins;
}

at::Tensor Embodiments::RestoreActions(const at::Tensor& datasets,
                                       const at::Tensor& origins,
                                       const at::Tensor& normalized) const {
  const Tables& tables = vectors_.at(kAction);
  return normalized * tables.spread.index({datasets}) +
         tables.center.index({datasets}) + origins;
}

at::Tensor Embodiments::MeanActions(const at::Tensor& datasets) const {
  return vectors_.at(kAction).mean.index({datasets});
}

}  // namespace vla
