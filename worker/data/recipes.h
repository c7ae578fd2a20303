// How the features that a job sees are made of a data set's own.
#ifndef VLA_WORKER_DATA_RECIPES_H_
#define VLA_WORKER_DATA_RECIPES_H_

#include <string>
#include <vector>

#include "worker/data/dataset.h"

namespace vla {

struct Recipe {
  // A camera, a text, or one element of a vector.
  struct Ingredient {
    bool operator==(const Ingredient&) const = default;

    std::string feature;
    int element = 0;
  };

  v1::Feature feature;
  std::vector<Ingredient> ingredients = {};
};

// In the data set's order, and then the job's. Errors start with a key below
// `key`.
absl::StatusOr<std::vector<Recipe>> PlanFeatures(
    const Dataset& dataset, const v1::DatasetSettings& settings,
    const std::string& key);

// Before the data set is open: false only if no recipe will need that camera.
bool MayNeedCamera(const v1::DatasetSettings& settings,
                   const std::string& name);

// The width of one of the cameras that are joined at that height.
int WidthAt(int height, const v1::Feature::Camera& camera);

}  // namespace vla

#endif  // VLA_WORKER_DATA_RECIPES_H_
