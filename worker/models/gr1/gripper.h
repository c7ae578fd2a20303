// A gripper that is either open or closed, whatever numbers a robot says it
// with.
#ifndef VLA_WORKER_MODELS_GR1_GRIPPER_H_
#define VLA_WORKER_MODELS_GR1_GRIPPER_H_

#include <ATen/ATen.h>

#include "proto/checkpoint.pb.h"

namespace vla::gr1 {

// Whether, in every data set that has it, the last element of that vector takes
// only two values among -1, 0 and 1. False if there is no other element.
bool HasBinaryGripper(const v1::DataProfile& data, const char* vector);

// [data sets, 2]: the normalised values of that element that stand for 0 and
// for 1, which are its least and its greatest.
at::Tensor GripperLevels(const v1::DataProfile& data, const char* vector);

}  // namespace vla::gr1

#endif  // VLA_WORKER_MODELS_GR1_GRIPPER_H_
