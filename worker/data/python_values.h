// Numbers and texts as Python, NumPy and PyTorch store them. Errors say what
// the value is not, and the caller adds where it is.
#ifndef VLA_WORKER_DATA_PYTHON_VALUES_H_
#define VLA_WORKER_DATA_PYTHON_VALUES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/weights/pickle.h"

namespace vla {

// Numbers of one type, in row-major order.
struct NumberArray {
  int64_t size() const { return std::ssize(bytes) / item_bytes; }
  double operator[](int64_t i) const;
  bool holds_bytes() const { return kind == 'u' && item_bytes == 1; }

  // As NumPy's: 'f', 'i', 'u' or 'b'.
  char kind = 'f';
  int64_t item_bytes = 8;
  std::vector<int64_t> shape = {};
  std::string bytes = {};
};

// Refuses a pickle that names any callable but those that Python, NumPy and
// PyTorch make plain values with. It runs none.
absl::StatusOr<Pickle> ParsePlainData(std::string_view bytes);

// Of a tensor, a NumPy array or scalar, a number, or a flat list of numbers.
absl::StatusOr<NumberArray> AsNumbers(const PickleValue& value);
// Of any of those that has one whole number.
absl::StatusOr<int64_t> AsInteger(const PickleValue& value);
// Of Python's or NumPy's string.
absl::StatusOr<std::string> AsText(const PickleValue& value);
// Of a list, a tuple, or a NumPy array of objects.
absl::StatusOr<std::vector<const PickleValue*>> AsItems(
    const PickleValue& value);

// A file that numpy.save() wrote of numbers, or of objects.
absl::StatusOr<NumberArray> ParseNpy(std::string_view file);
absl::StatusOr<Pickle> ParseNpyOfObjects(std::string_view file);

}  // namespace vla

#endif  // VLA_WORKER_DATA_PYTHON_VALUES_H_
