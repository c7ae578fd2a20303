#ifndef VLA_WORKER_MODELS_PICTURE_MODEL_H_
#define VLA_WORKER_MODELS_PICTURE_MODEL_H_

#include "proto/sampling.pb.h"
#include "worker/models/model.h"

namespace vla {

// A model that predicts what its cameras will show. In a sample for the losses,
// a camera's window starts with the present frame, and ends with the true one.
class PictureModel : public Model {
 public:
  using Model::Model;

  // By camera, [n, height, width, 3], uint8, on the CPU. `batch` is on the
  // model's device, and is made of windows that have only the present frame.
  // What `changes` gives replaces the job's settings.
  virtual TensorMap PredictPictures(
      const Batch& batch, const v1::PictureSampling& changes) const = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_MODELS_PICTURE_MODEL_H_
