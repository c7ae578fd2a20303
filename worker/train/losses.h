// A model's losses, added up for each data set.
#ifndef VLA_WORKER_TRAIN_LOSSES_H_
#define VLA_WORKER_TRAIN_LOSSES_H_

#include <map>
#include <string>
#include <vector>

#include "worker/models/model.h"

namespace vla {

// A batch's LossSums() or LossCounts() as [terms, data sets], in double.
at::Tensor SumByDataset(const Model& model, const Batch& batch,
                        const std::vector<at::Tensor>& terms);

// From two such tables on the CPU: "loss" and the mean of each term, and for a
// mixture each of those again with DatasetSuffix(). What has no count is left
// out, but for "loss".
std::map<std::string, double> NameLosses(const Model& model,
                                         const at::Tensor& sums,
                                         const at::Tensor& counts);

// "/dataset/NAME".
std::string DatasetSuffix(const v1::DatasetProfile& dataset);

}  // namespace vla

#endif  // VLA_WORKER_TRAIN_LOSSES_H_
