#include "worker/weights/torch_writer.h"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

namespace vla {

std::string TorchFileBytes(const TensorMap& tensors) {
  c10::Dict<std::string, at::Tensor> dictionary;
  for (const auto& [name, tensor] : tensors)
    dictionary.insert(name, tensor.detach().cpu().clone());
  // torch::pickle_save would tag the dictionary, and weights_only refuses that.
  std::string pickle;
  torch::jit::Pickler pickler(
      [&](const char* bytes, size_t size) { pickle.append(bytes, size); },
      nullptr, nullptr, nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(dictionary);
  pickler.stop();

  std::string file;
  caffe2::serialize::PyTorchStreamWriter archive(
      [&](const void* bytes, size_t size) {
        file.append(static_cast<const char*>(bytes), size);
        return size;
      });
  archive.writeRecord("data.pkl", pickle.data(), pickle.size());
  int number = 0;
  for (const at::Tensor& tensor : pickler.tensorData()) {
    archive.writeRecord(absl::StrCat("data/", number++),
                        tensor.const_data_ptr(), tensor.nbytes());
  }
  archive.writeEndOfFile();
  return file;
}

}  // namespace vla
