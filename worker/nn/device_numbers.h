#ifndef VLA_WORKER_NN_DEVICE_NUMBERS_H_
#define VLA_WORKER_NN_DEVICE_NUMBERS_H_

#include <ATen/ATen.h>

#include <cstdint>
#include <iterator>

namespace vla::nn {

// A few numbers as a tensor of their own type. They travel as the arguments of
// kernels: a copy from the host could make it wait, and cannot be replayed.
template <typename Numbers>
at::Tensor NumbersOn(at::Device device, const Numbers& numbers) {
  at::Tensor row =
      at::empty({std::ssize(numbers)},
                at::device(device).dtype<typename Numbers::value_type>());
  for (int64_t i = 0; i < std::ssize(numbers); ++i) row[i].fill_(numbers[i]);
  return row;
}

}  // namespace vla::nn

#endif  // VLA_WORKER_NN_DEVICE_NUMBERS_H_
