#include "worker/weights/stored_tensor.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_join.h"

namespace vla {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMaxDimensions = 16;
// A stride of 0 lets a small file claim any size.
constexpr int64_t kMaxRepeatedElements = 1 << 26;
constexpr int64_t kPieceBytes = 4 << 20;

}  // namespace

StoredTensor::StoredTensor(Layout layout, Storage storage)
    : layout_(std::move(layout)), storage_(std::move(storage)) {}

absl::StatusOr<StoredTensor> StoredTensor::Create(Layout layout,
                                                  Storage storage,
                                                  int64_t bytes) {
  const size_t dimensions = layout.shape.size();
  const bool contiguous = layout.strides.empty();
  if (contiguous) layout.strides.resize(dimensions);
  if (dimensions > kMaxDimensions || layout.strides.size() != dimensions) {
    return absl::DataLossError(
        absl::StrCat("has more than ", kMaxDimensions,
                     " dimensions, or not a stride for each"));
  }
  bool wild = layout.offset < 0;
  int64_t elements = 1;
  int64_t last = layout.offset;
  for (size_t dim = dimensions; dim-- > 0 && !wild;) {
    if (contiguous) layout.strides[dim] = elements;
    const int64_t size = std::max<int64_t>(layout.shape[dim], 1);
    int64_t reach = 0;
    wild = layout.shape[dim] < 0 || layout.strides[dim] < 0 ||
           __builtin_mul_overflow(elements, size, &elements) ||
           __builtin_mul_overflow(size - 1, layout.strides[dim], &reach) ||
           __builtin_add_overflow(last, reach, &last);
  }
  const int64_t room =
      bytes / static_cast<int64_t>(c10::elementSize(layout.type));
  const bool empty = std::ranges::count(layout.shape, 0) > 0;
  if (wild || (!empty && (last >= room ||
                          elements > std::max(room, kMaxRepeatedElements)))) {
    return absl::DataLossError(absl::StrCat("has the shape ",
                                            FormatShape(layout.shape),
                                            ", which its bytes do not hold"));
  }
  return StoredTensor(std::move(layout), std::move(storage));
}

StoredTensor StoredTensor::Holding(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.detach().cpu().contiguous();
  return {{plain.scalar_type(), plain.sizes().vec(), plain.strides().vec()},
          [plain](int64_t offset, std::span<char> out) {
            std::ranges::copy(BytesOf(plain).subspan(offset, out.size()),
                              out.begin());
            return absl::OkStatus();
          }};
}

StoredTensor StoredTensor::Joining(std::vector<StoredTensor> parts) {
  Layout layout = {parts[0].type(), parts[0].shape()};
  layout.shape[0] *= std::ssize(parts);
  const at::DimVector strides = c10::contiguous_strides(layout.shape);
  layout.strides.assign(strides.begin(), strides.end());
  return {std::move(layout),
          [parts = std::move(parts)](int64_t offset, std::span<char> out) {
            const at::ScalarType type = parts[0].type();
            const auto item = static_cast<int64_t>(c10::elementSize(type));
            const int64_t each = parts[0].numel();
            const at::Tensor row =
                at::from_blob(out.data(), {std::ssize(out) / item}, type);
            for (int64_t done = 0; done < row.numel();) {
              const int64_t next = offset / item + done;
              const int64_t count =
                  std::min(each - next % each, row.numel() - done);
              VLA_RETURN_IF_ERROR(parts[next / each].ReadRangeInto(
                  next % each, row.narrow(0, done, count)));
              done += count;
            }
            return absl::OkStatus();
          }};
}

StoredTensor StoredTensor::Transposed() const {
  StoredTensor turned = *this;
  std::ranges::reverse(turned.layout_.shape);
  std::ranges::reverse(turned.layout_.strides);
  return turned;
}

int64_t StoredTensor::numel() const { return c10::multiply_integers(shape()); }

int64_t StoredTensor::Extent() const {
  int64_t extent = 1;
  for (size_t dim = 0; dim < shape().size(); ++dim)
    extent += (shape()[dim] - 1) * layout_.strides[dim];
  return extent;
}

StoredTensor StoredTensor::Narrow(int64_t dim, int64_t start,
                                  int64_t length) const {
  TORCH_CHECK(start >= 0 && length >= 0 && start + length <= shape().at(dim));
  StoredTensor part = *this;
  if (length > 0) part.layout_.offset += start * layout_.strides[dim];
  part.layout_.shape[dim] = length;
  return part;
}

absl::StatusOr<at::Tensor> StoredTensor::Read() const {
  at::Tensor tensor = at::empty(shape(), type());
  VLA_RETURN_IF_ERROR(ReadInto(tensor));
  return tensor;
}

absl::Status StoredTensor::ReadInto(const at::Tensor& target) const {
  TORCH_CHECK(target.sizes() == shape());
  if (numel() == 0) return absl::OkStatus();
  const auto item = static_cast<int64_t>(c10::elementSize(type()));
  const int64_t offset = layout_.offset * item;
  if (target.is_cpu() && target.scalar_type() == type() &&
      target.is_contiguous() && target.strides() == layout_.strides) {
    return storage_(offset, BytesOf(target));
  }
  if (Extent() * item <= kPieceBytes) {
    // One for all pieces, since aligned blocks fragment the heap.
    thread_local std::vector<char> buffer(kPieceBytes);
    const at::Tensor piece = at::from_blob(buffer.data(), {Extent()}, type());
    VLA_RETURN_IF_ERROR(storage_(offset, BytesOf(piece)));
    target.detach().copy_(piece.as_strided(shape(), layout_.strides));
    return absl::OkStatus();
  }
  // Halves along the dimension that moves fastest through the file.
  int64_t dim = 0;
  const auto pace = [&](int64_t d) {
    return shape()[d] > 1 ? layout_.strides[d] : -1;
  };
  for (int64_t d = 1; d < target.dim(); ++d) {
    if (pace(d) > pace(dim)) dim = d;
  }
  const int64_t half = shape()[dim] / 2;
  for (const auto& [start, length] :
       {std::pair(int64_t{0}, half), std::pair(half, shape()[dim] - half)}) {
    VLA_RETURN_IF_ERROR(
        Narrow(dim, start, length)
            .ReadInto(target.detach().narrow(dim, start, length)));
  }
  return absl::OkStatus();
}

absl::Status StoredTensor::ReadRangeInto(int64_t first,
                                         const at::Tensor& target) const {
  const int64_t length = target.numel();
  TORCH_CHECK(length == 0 || (first >= 0 && first + length <= numel()));
  if (length == 0) return absl::OkStatus();
  if (length == numel()) return ReadInto(target.view(shape()));
  // Part of a row, whole rows, and part of a row.
  const int64_t dim =
      std::ranges::find_if(shape(), [](int64_t size) { return size > 1; }) -
      shape().begin();
  const int64_t row = numel() / shape()[dim];
  for (int64_t done = 0; done < length;) {
    const int64_t within = (first + done) % row;
    const int64_t rows =
        within == 0 ? std::max<int64_t>((length - done) / row, 1) : 1;
    const int64_t count = std::min(rows * row - within, length - done);
    VLA_RETURN_IF_ERROR(
        Narrow(dim, (first + done) / row, rows)
            .ReadRangeInto(within, target.narrow(0, done, count)));
    done += count;
  }
  return absl::OkStatus();
}

StoredTensor::Storage StorageIn(std::shared_ptr<const FileReader> file,
                                int64_t start) {
  return [file = std::move(file), start](int64_t offset, std::span<char> out) {
    return file->Read(start + offset, out);
  };
}

std::string FormatShape(at::IntArrayRef shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

}  // namespace vla
