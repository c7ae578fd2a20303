#include "worker/weights/tensor_slice.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace vla {
namespace {

struct Pieces {
  std::vector<int64_t> shape;
  // By their first elements.
  std::map<int64_t, StoredTensor> rows;
};

absl::Status ReadAcross(const std::map<int64_t, StoredTensor>& rows,
                        int64_t offset, std::span<char> out) {
  const at::ScalarType type = rows.begin()->second.type();
  const auto item = static_cast<int64_t>(c10::elementSize(type));
  const at::Tensor target =
      at::from_blob(out.data(), {std::ssize(out) / item}, type);
  const int64_t first = offset / item;
  auto row = std::prev(rows.upper_bound(first));
  for (int64_t done = 0; done < target.numel(); ++row) {
    const int64_t within = first + done - row->first;
    const int64_t count =
        std::min(row->second.numel() - within, target.numel() - done);
    VLA_RETURN_IF_ERROR(
        row->second.ReadRangeInto(within, target.narrow(0, done, count)));
    done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<StoredTensor> Join(Pieces pieces) {
  const at::ScalarType type = pieces.rows.begin()->second.type();
  int64_t end = 0;
  for (const auto& [first, row] : pieces.rows) {
    if (first != end || row.type() != type)
      return absl::DataLossError("has slices that do not fit together");
    end += row.numel();
  }
  VLA_ASSIGN_OR_RETURN(
      StoredTensor whole,
      StoredTensor::Create(
          {type, std::move(pieces.shape)},
          [rows = std::make_shared<const decltype(pieces.rows)>(
               std::move(pieces.rows))](int64_t offset, std::span<char> out) {
            return ReadAcross(*rows, offset, out);
          },
          end * static_cast<int64_t>(c10::elementSize(type))));
  if (whole.numel() == end) return whole;
  return absl::DataLossError("has slices past its end");
}

}  // namespace

absl::Status TensorSlice::ReadFrom(const StoredTensor& stored) const {
  return is_whole() ? stored.ReadInto(values)
                    : stored.ReadRangeInto(first, values);
}

TensorSlices WholeSlices(const TensorMap& tensors) {
  TensorSlices slices;
  for (const auto& [name, tensor] : tensors)
    slices[name] = TensorSlice::Whole(tensor);
  return slices;
}

std::string SliceName(const std::string& name, const TensorSlice& slice) {
  return absl::StrCat(name, "@", absl::StrJoin(slice.shape, "x"), "@",
                      slice.first);
}

absl::StatusOr<StoredTensors> JoinSlices(const StoredTensors& slices) {
  std::map<std::string, Pieces> found;
  for (const auto& [name, slice] : slices) {
    absl::Status bad =
        absl::DataLossError(Quoted(name) + " is no slice's name");
    const std::vector<std::string> fields = absl::StrSplit(name, '@');
    int64_t first = 0;
    if (fields.size() != 3 || !absl::SimpleAtoi(fields[2], &first)) return bad;
    std::vector<int64_t> shape;
    for (const std::string_view size :
         absl::StrSplit(fields[1], 'x', absl::SkipEmpty())) {
      if (!absl::SimpleAtoi(size, &shape.emplace_back())) return bad;
    }
    Pieces& pieces =
        found.try_emplace(fields[0], Pieces{shape, {}}).first->second;
    if (pieces.shape != shape) return bad;
    pieces.rows.emplace(first, slice);
  }
  StoredTensors tensors;
  for (auto& [name, pieces] : found) {
    VLA_ASSIGN_OR_RETURN(StoredTensor whole,
                         WithContext(Join(std::move(pieces)), Quoted(name)));
    tensors.emplace(name, std::move(whole));
  }
  return tensors;
}

}  // namespace vla
