#include "worker/weights/torch_writer.h"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

namespace vla {
namespace {

absl::Status WriteArchive(
    const TensorMap& outline, const TensorSource& source,
    const std::string& within,
    absl::FunctionRef<absl::Status(std::string_view)> append) {
  c10::Dict<std::string, at::Tensor> dictionary;
  for (const auto& [name, tensor] : outline) {
    // The pickler wants storages, but never touches their pages.
    dictionary.insert(name, at::empty(tensor.sizes(), tensor.scalar_type()));
  }
  // torch::pickle_save would tag the dictionary, and weights_only refuses that.
  std::string pickle;
  torch::jit::Pickler pickler(
      [&](const char* bytes, size_t size) { pickle.append(bytes, size); },
      nullptr, nullptr, nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  c10::Dict<std::string, c10::Dict<std::string, at::Tensor>> outer;
  outer.insert(within, dictionary);
  pickler.pushIValue(within.empty() ? c10::IValue(dictionary)
                                    : c10::IValue(outer));
  pickler.stop();

  absl::Status status;
  caffe2::serialize::PyTorchStreamWriter archive(
      [&](const void* bytes, size_t size) {
        if (status.ok())
          status = append({static_cast<const char*>(bytes), size});
        return size;
      });
  archive.writeRecord("data.pkl", pickle.data(), pickle.size());
  for (int number = 0; const auto& [name, tensor] : outline) {
    VLA_ASSIGN_OR_RETURN(const at::Tensor values, source(name));
    const at::Tensor plain = values.detach().cpu().contiguous();
    archive.writeRecord(absl::StrCat("data/", number++), plain.const_data_ptr(),
                        plain.nbytes());
    VLA_RETURN_IF_ERROR(status);
  }
  archive.writeEndOfFile();
  return status;
}

}  // namespace

absl::Status WriteTorchFile(const TensorMap& outline,
                            const TensorSource& source, FileWriter& file,
                            const std::string& within) {
  return WriteArchive(outline, source, within, [&](std::string_view bytes) {
    return file.Append(bytes);
  });
}

std::string TorchFileBytes(const TensorMap& tensors) {
  std::string file;
  WriteArchive(
      tensors, [&](const std::string& name) { return tensors.at(name); }, "",
      [&](std::string_view bytes) {
        file.append(bytes);
        return absl::OkStatus();
      })
      .IgnoreError();
  return file;
}

}  // namespace vla
