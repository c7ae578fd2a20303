#include "worker/train/losses.h"

namespace vla {

at::Tensor SumByDataset(const Model& model, const Batch& batch,
                        const std::vector<at::Tensor>& terms) {
  const at::Tensor& datasets = batch.at(kDatasetKey);
  const at::Tensor belongs =
      datasets.unsqueeze(1) ==
      at::arange(model.data().datasets_size(), datasets.options());
  // Unlike a product, this keeps a NaN to the data set that it came from.
  return at::where(belongs, at::stack(terms).to(at::kDouble).unsqueeze(2), 0)
      .sum(1);
}

std::map<std::string, double> NameLosses(const Model& model,
                                         const at::Tensor& sums,
                                         const at::Tensor& counts) {
  const std::vector<LossTerm> terms = model.LossTerms();
  std::map<std::string, double> values = {{"loss", 0}};
  const auto add = [&](const std::string& suffix, const at::Tensor& sum,
                       const at::Tensor& count) {
    for (int64_t i = 0; i < std::ssize(terms); ++i) {
      const double number = count.accessor<double, 1>()[i];
      if (number == 0) continue;
      const double mean = sum.accessor<double, 1>()[i] / number;
      values[terms[i].name + suffix] = mean;
      values["loss" + suffix] += terms[i].weight * mean;
    }
  };
  add("", sums.sum(1), counts.sum(1));
  const auto& datasets = model.data().datasets();
  for (int i = 0; datasets.size() > 1 && i < datasets.size(); ++i)
    add(DatasetSuffix(datasets[i]), sums.select(1, i), counts.select(1, i));
  return values;
}

std::string DatasetSuffix(const v1::DatasetProfile& dataset) {
  return "/dataset/" + dataset.name();
}

}  // namespace vla
