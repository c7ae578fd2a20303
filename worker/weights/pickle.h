// Python's pickle format, protocols 2 to 5, as data. Nothing is ever called: a
// call in the file becomes a value that says what it would have been.
#ifndef VLA_WORKER_WEIGHTS_PICKLE_H_
#define VLA_WORKER_WEIGHTS_PICKLE_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace vla {

// Values may be shared, and may contain themselves, so bound any walk.
struct PickleValue {
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInteger,
    // Beyond 64 bits: `text` is its two's complement, lowest byte first.
    kLargeInteger,
    kFloat,
    kText,
    kBytes,
    // Also a tuple or a set.
    kList,
    // Also an OrderedDict. `items` has keys and values in turn.
    kDict,
    // A class or a function: `text` is such as "torch.FloatStorage".
    kGlobal,
    // Of the global in `text`, with `items` as its arguments.
    kCall,
    // Something that lies outside the pickle. `items[0]` is its id.
    kPersistent,
  };

  // Of a dictionary, the value of that text key; otherwise null.
  const PickleValue* Find(std::string_view key) const;

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double number = 0;
  std::string text = {};
  std::vector<const PickleValue*> items = {};
  // What __setstate__ would have got, or null.
  const PickleValue* state = nullptr;
};

class Pickle {
 public:
  static constexpr int64_t kMaxValues = 4'000'000;
  static constexpr int64_t kMaxOperations = 16'000'000;

  // Reads the pickle at the start of `bytes`. OutOfRange if they end too soon,
  // InvalidArgument for a global other than OrderedDict that is not `allowed`,
  // and DataLoss for all else.
  static absl::StatusOr<Pickle> Parse(
      std::string_view bytes,
      absl::FunctionRef<bool(std::string_view global)> allowed);

  Pickle(Pickle&&) noexcept = default;
  Pickle& operator=(Pickle&&) noexcept = default;

  // Valid while this lives.
  const PickleValue& root() const { return *root_; }
  // All that it made, in no order.
  const std::deque<PickleValue>& values() const { return values_; }
  // How many of the bytes it took.
  int64_t size() const { return size_; }

 private:
  Pickle() = default;

  std::deque<PickleValue> values_;
  const PickleValue* root_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace vla

#endif  // VLA_WORKER_WEIGHTS_PICKLE_H_
