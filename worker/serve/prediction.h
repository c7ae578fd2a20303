#ifndef VLA_WORKER_SERVE_PREDICTION_H_
#define VLA_WORKER_SERVE_PREDICTION_H_

#include "absl/functional/function_ref.h"
#include "nlohmann/json.hpp"
#include "proto/serving.pb.h"
#include "worker/train/checkpoint.h"

namespace vla {

// What `vlactl predict --json` prints. docs/cli.md lists the keys.
using Prediction = nlohmann::ordered_json;

// All three REQUIRE that CheckOrders() has passed, and write nothing on
// failure.

// Writes each view of a PictureModel as a PNG file.
absl::StatusOr<Prediction> PredictViews(const Checkpoint& checkpoint,
                                        at::Device device,
                                        const v1::PredictOrders& orders);

// A TextModel's answer to one turn.
absl::StatusOr<Prediction> PredictAnswer(const Checkpoint& checkpoint,
                                         at::Device device,
                                         const v1::PredictOrders& orders);

// Gives a data set local paths.
using DatasetLocalizer = absl::FunctionRef<absl::StatusOr<v1::DatasetSettings>(
    const v1::DatasetSettings&)>;

// Has a TextModel add an object to the user's scene. The job's own rooms are
// read only if they word or measure objects in a way of their own.
absl::StatusOr<Prediction> PredictObject(const Checkpoint& checkpoint,
                                         at::Device device,
                                         const v1::PredictOrders& orders,
                                         DatasetLocalizer localize);

}  // namespace vla

#endif  // VLA_WORKER_SERVE_PREDICTION_H_
