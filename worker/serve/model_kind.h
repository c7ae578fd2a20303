#ifndef VLA_WORKER_SERVE_MODEL_KIND_H_
#define VLA_WORKER_SERVE_MODEL_KIND_H_

#include <cstdint>

#include "proto/serving.pb.h"
#include "worker/train/checkpoint.h"

namespace vla {

// What a model predicts.
enum class ModelKind : uint8_t { kActions, kPictures, kText };

// Reads no weights.
absl::StatusOr<ModelKind> KindOf(const Checkpoint& checkpoint);

// Each refuses a model that the command is not for, and a flag that would have
// no effect on it.
absl::Status CheckOrders(const v1::ServeOrders& orders, ModelKind kind);
absl::Status CheckOrders(const v1::PredictOrders& orders, ModelKind kind);

}  // namespace vla

#endif  // VLA_WORKER_SERVE_MODEL_KIND_H_
