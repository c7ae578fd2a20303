// Looking at the calls that code makes to LibTorch.
#ifndef VLA_TESTS_SUPPORT_OPERATIONS_H_
#define VLA_TESTS_SUPPORT_OPERATIONS_H_

#include <ATen/ATen.h>

#include <functional>
#include <string>
#include <string_view>

namespace vla::test {

struct Operation {
  // Such as "aten::add".
  std::string_view name;
  c10::ArrayRef<const c10::IValue> arguments;
  // Another operation made this call, or one of autograd's formulas did.
  bool nested;
};

// Runs `body`, and shows `visit` each operation of it and of its backward
// passes, before that runs. Calls that `visit` makes are not shown.
void WatchOperations(const std::function<void()>& body,
                     const std::function<void(const Operation&)>& visit);

// The name, the tensors' types and shapes, and the other arguments' values.
std::string Describe(const Operation& operation);

// Whether it is asked to move a tensor to some device, even where that already
// is, as on a machine with only a CPU.
bool NamesADevice(const Operation& operation);

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_OPERATIONS_H_
