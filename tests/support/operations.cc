#include "tests/support/operations.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <memory>
#include <sstream>

#include "absl/cleanup/cleanup.h"

namespace vla::test {
namespace {

// LibTorch takes plain functions, and a GPU's backward has a thread of its own.
const std::function<void(const Operation&)>* operation_visitor = nullptr;
thread_local int operation_depth = 0;

std::unique_ptr<at::ObserverContext> EnterOperation(
    const at::RecordFunction& call) {
  const bool nested = operation_depth++ > 0;
  if (const std::string_view name = call.name(); name.starts_with("aten::")) {
    const at::DisableRecordFunctionGuard unseen;
    (*operation_visitor)({name, call.inputs(), nested});
  }
  return nullptr;
}

void LeaveOperation(const at::RecordFunction&, at::ObserverContext*) {
  --operation_depth;
}

void DescribeArgument(const c10::IValue& value, std::ostream& out) {
  if (value.isTensor()) {
    if (const at::Tensor& tensor = value.toTensor(); tensor.defined())
      out << tensor.scalar_type() << tensor.sizes();
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef())
      DescribeArgument(item, out);
  } else if (!value.isGenerator()) {
    out << value;
  }
  out << ' ';
}

}  // namespace

void WatchOperations(const std::function<void()>& body,
                     const std::function<void(const Operation&)>& visit) {
  operation_visitor = &visit;
  const at::CallbackHandle handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback(EnterOperation, LeaveOperation)
          .needsInputs(true)
          .scopes(
              {at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
  const absl::Cleanup done = [handle] {
    at::removeCallback(handle);
    operation_visitor = nullptr;
  };
  body();
}

std::string Describe(const Operation& operation) {
  std::ostringstream out;
  out << operation.name << ' ';
  for (const c10::IValue& argument : operation.arguments)
    DescribeArgument(argument, out);
  return out.str();
}

bool NamesADevice(const Operation& operation) {
  return operation.name == "aten::to" &&
         std::ranges::any_of(operation.arguments, &c10::IValue::isDevice);
}

}  // namespace vla::test
